"""The coordinator's parts put together."""

from pathlib import Path

from plait_coordinator.authority import Authority
from plait_coordinator.cluster.replica import Replica
from plait_coordinator.desk import Desk
from plait_coordinator.hosts import Hosts
from plait_coordinator.packages import Packages
from plait_coordinator.relay import Relay
from plait_coordinator.rules.model.team import Member
from plait_coordinator.settings import Settings
from plait_coordinator.store.database import Database
from plait_coordinator.team.access import Access
from plait_coordinator.team.browsers import SharedBrowsers
from plait_coordinator.team.sign_in import SignIn
from plait_coordinator.transactions import State
from plait_proto.wire import JoinCode


class Coordinator:
    def __init__(self, folder: Path, settings: Settings) -> None:
        self.settings = settings
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        database = Database(settings.database_url(folder))
        with database.writing() as records:
            self.authority = Authority((kept := records.shared("authority") or "").encode())
            if not kept:
                records.share("authority", self.authority.key_and_certificate.decode())
        self.state = State(database, Packages(settings.packages or folder / "packages"))
        self.replica = Replica(self.state, self.authority, settings.redis)
        self.access, self.relay = Access(self.state), Relay(self.replica)
        self.hosts = Hosts(self.state, self.replica.roll.me)
        self.sign_in, self.browsers = SignIn(self.state), SharedBrowsers(database)

    def desk(self, member: Member) -> Desk:
        return Desk(self.state.acting(member), self.hosts, self.relay)

    def site(self) -> str:
        """Where browsers reach it."""
        return self.browsers.read().url(self.settings)

    def certificate(self) -> bytes:
        """The API's, with its key. Kept for all replicas, since a browser remembers an exception for only one."""
        names = [self.settings.address]
        if domain := self.browsers.read().preview_domain:
            names.append(f"*.{domain.partition(':')[0]}")
        with self.state.database.writing() as records:
            if not (kept := records.shared(name := f"certificate {' '.join(names)}")):
                records.share(name, kept := self.authority.for_server(*names).decode())
        return kept.encode()

    def join_code(self, secret: str, local: bool = False) -> JoinCode:
        settings = self.settings
        address = settings.local_address if local else settings.address
        return JoinCode(address, settings.enrolment_port, self.authority.fingerprint, secret)
