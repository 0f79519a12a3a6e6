"""What every job on a host works with."""

from dataclasses import dataclass

from plait_host_agent.folders import Folders
from plait_host_agent.holdings.projects import Projects
from plait_host_agent.journal import Journal
from plait_host_agent.offers import Offers
from plait_proto.ids import HostId


@dataclass(frozen=True)
class Site:
    host: HostId
    name: str
    folders: Folders
    journal: Journal
    projects: Projects
    offers: Offers
