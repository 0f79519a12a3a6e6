"""The coordinator's parts put together."""

from pathlib import Path

from plait_coordinator.authority import Authority
from plait_coordinator.desk import Desk
from plait_coordinator.hosts import Hosts
from plait_coordinator.packages import Packages
from plait_coordinator.relay import Relay
from plait_coordinator.rules.model.team import Member
from plait_coordinator.settings import Settings
from plait_coordinator.store.database import Database
from plait_coordinator.team.access import Access
from plait_coordinator.team.browsers import Browsers
from plait_coordinator.team.sign_in import SignIn
from plait_coordinator.transactions import State
from plait_proto.wire import JoinCode


class Coordinator:
    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder, self.settings = folder, settings
        self.authority = Authority(folder / "authority.pem")
        database = Database(settings.database or f"sqlite:///{folder / 'plait.db'}")
        self.state = State(database, Packages(folder / "packages"))
        self.access, self.hosts, self.relay = Access(self.state), Hosts(self.state), Relay()
        self.sign_in = SignIn(self.state)

    def desk(self, member: Member) -> Desk:
        return Desk(self.state.acting(member), self.hosts, self.relay)

    def site(self) -> str:
        """Where browsers reach it."""
        return Browsers.load(self.folder).url(self.settings)

    def join_code(self, secret: str, local: bool = False) -> JoinCode:
        settings = self.settings
        address = settings.local_address if local else settings.address
        return JoinCode(address, settings.enrolment_port, self.authority.fingerprint, secret)
