"""What every job on a host works with."""

from dataclasses import dataclass, field
from functools import cached_property

from plait_host_agent.awake import Awake
from plait_host_agent.folders import Folders
from plait_host_agent.holdings.projects import Projects
from plait_host_agent.journal import Journal
from plait_host_agent.offers import Offers
from plait_host_agent.space import Space
from plait_proto.ids import HostId


@dataclass(frozen=True)
class Site:
    host: HostId
    name: str
    folders: Folders
    journal: Journal
    projects: Projects
    offers: Offers
    awake: Awake = field(default_factory=Awake)

    @cached_property
    def space(self) -> Space:
        return Space(self.name, self.folders)
