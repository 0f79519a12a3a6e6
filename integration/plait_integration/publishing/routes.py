"""Where the branch goes, and which repository the pull request is for."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from plait_integration.checkout import Checkout
from plait_integration.forges import finding
from plait_integration.forges.forge import Forge, Repository
from plait_integration.publishing.remotes import Remote
from plait_proto.errors import Kind, PlaitError, invalid, refused


@dataclass(frozen=True)
class End:
    """`repository` is known only with a sign-in."""

    remote: Remote
    name: str
    repository: Repository | None = None

    @property
    def known(self) -> Repository:
        assert self.repository
        return self.repository


@dataclass(frozen=True)
class Route:
    forge: Forge | None
    base: End
    head: End

    @property
    def signed_in(self) -> Forge | None:
        return self.forge if self.forge and self.forge.account else None

    @property
    def secrets(self) -> set[str]:
        return self.base.remote.secrets | self.head.remote.secrets | (self.forge.api.secrets if self.forge else set())

    def require_sign_in(self) -> Forge:
        if not self.forge:
            host = self.base.remote.address.host
            hint = f"Check the network. If it is on another address, set it: git config plait.{host}.url URL"
            raise PlaitError(f"No forge answers for {self.base.name}.", hint if host else "", Kind.UNAVAILABLE)
        if not self.forge.account:
            raise PlaitError(*self.forge.signed_out(), Kind.UNAUTHORIZED)
        return self.forge


@contextmanager
def routed(checkout: Checkout, remote: str | None) -> Iterator[Route]:
    git = checkout.git.unattended(60)
    names = git.text("remote").split()
    remote = _one_of(names, remote or git.text("config", "--default=", "remote.pushDefault"))
    chosen = git.text("config", "--default=", "plait.upstream")
    own, push = Remote.named(checkout, remote), Remote.named(checkout, remote, push=True)
    upstream = Remote.named(checkout, _one_of(names, chosen)) if chosen else own
    if not chosen and "upstream" in names:
        upstream = Remote.named(checkout, "upstream")

    def together(one: Remote, other: Remote) -> bool:
        return finding.web_host(git, one.address) == finding.web_host(git, other.address)

    if upstream != own and not together(upstream, push):
        upstream = own
    with ExitStack() as stack:
        # Unlike an ssh address, an HTTP one has the port and the sub-path of the forge's pages.
        telling = next((each for each in (push, own, upstream) if each.address.is_http and together(each, push)), push)
        forge = finding.find(git, telling.address, stack)
        if forge and upstream != push and not together(upstream, push):
            # A mirror that is only fetched from.
            upstream = push
        base, head = _end(forge, upstream), _end(forge, push)
        if forge and forge.account:
            base, head = _with_forks(forge, base, head, settled=bool(chosen))
        yield Route(forge, base, head)


def with_a_place_to_push(route: Route) -> Route:
    """The member's fork stands in for a repository that they cannot push to."""
    forge, head = route.signed_in, route.head
    if not forge or head.known.can_push:
        return route
    remotes = (
        Remote.named(head.remote.checkout, name, push=True) for name in head.remote.checkout.git.text("remote").split()
    )
    usual = head.remote.beside(_path(forge, head.remote), f"{forge.account}/{head.name.rpartition('/')[2]}")
    for remote in (*(each for each in remotes if each.address.host == usual.address.host), usual):
        if (fork := _end_if_seen(forge, remote)) and fork.known.parent == route.base.name and fork.known.can_push:
            return Route(forge, route.base, fork)
    # A deploy key, or a right that the API does not show, may still let the push through.
    return route


def _with_forks(forge: Forge, base: End, head: End, settled: bool) -> tuple[End, End]:
    if settled:
        return base, head
    if not (parent := head.known.parent):
        return head, head
    # A team's fork is most often a project of its own, and a person's is most often there to propose changes.
    if base.known == head.known and head.known.owner == forge.account:
        return _end(forge, base.remote.beside(_path(forge, base.remote), parent)), head
    return base, head


def _end(forge: Forge | None, remote: Remote) -> End:
    if not forge or not forge.account:
        return End(remote, _path(forge, remote) if forge else remote.address.shown)
    try:
        repository = forge.repository(path := _path(forge, remote))
    except PlaitError as error:
        raise PlaitError(f"{forge.account} cannot read {path}. {error.message}", error.hint, error.kind) from None
    return End(remote, repository.path, repository)


def _end_if_seen(forge: Forge, remote: Remote) -> End | None:
    try:
        return _end(forge, remote)
    except PlaitError as error:
        if error.kind == Kind.UNAVAILABLE:
            raise
        return None


def _path(forge: Forge, remote: Remote) -> str:
    return finding.path_on(forge.site, remote.address)


def _one_of(names: list[str], name: str) -> str:
    if not names:
        raise refused("The checkout has no remote.", "Add one with `git remote add`, or use `plait apply`.")
    if name and name not in names:
        # It is not repeated, as it may be a URL with a token.
        raise invalid("The checkout has no remote of that name.", f"Choose one of: {', '.join(names)}.")
    likely = [name] if name else ["origin"] if "origin" in names else [n for n in names if n != "upstream"] or names
    if len(likely) > 1:
        hint = f"Choose one of {', '.join(names)} for good: git config remote.pushDefault NAME"
        raise refused("The checkout has several remotes, and none is called origin.", hint)
    return likely[0]
