"""Every query, within one transaction."""

from plait_coordinator.store.attachments import AttachmentRecords
from plait_coordinator.store.census import CensusRecords
from plait_coordinator.store.documents import DocumentRecords
from plait_coordinator.store.hosts import HostRecords
from plait_coordinator.store.projects import ProjectRecords
from plait_coordinator.store.replicas import ReplicaRecords
from plait_coordinator.store.retention import RetentionRecords
from plait_coordinator.store.teams import TeamRecords
from plait_coordinator.store.works import WorkRecords


class Records(
    TeamRecords,
    ProjectRecords,
    HostRecords,
    WorkRecords,
    DocumentRecords,
    AttachmentRecords,
    ReplicaRecords,
    RetentionRecords,
    CensusRecords,
):
    pass
