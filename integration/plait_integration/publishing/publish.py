"""Publishing a result. Every function blocks, and none prompts."""

import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path

from plait_integration.applying import listed
from plait_integration.checkout import Checkout
from plait_integration.forges import finding
from plait_integration.forges.addresses import Address
from plait_integration.forges.api import hidden, printable
from plait_integration.forges.forge import Forge, Proposal, Pull
from plait_integration.publishing import records
from plait_integration.publishing.history import History
from plait_integration.publishing.planning import Prepared, open_pull, prepare
from plait_integration.publishing.remotes import Remote
from plait_integration.publishing.routes import Route, routed
from plait_integration.publishing.targets import Target
from plait_integration.publishing.terms import Request, Step
from plait_integration.publishing.wording import cut
from plait_integration.store import Store
from plait_proto.errors import Kind, PlaitError, invalid, refused
from plait_proto.ids import Commit
from plait_proto.publishing import Feedback, Plan, Published, Remark

__all__ = ["Request", "Step", "feedback", "issue", "newer_base", "plan", "publish"]

MOST_REMARKS = 200
LONGEST_REMARK = 8_000


@contextmanager
def _with_hints() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PlaitError(f"This host's disk failed: {error}.", "Check its space and rights, and try again.") from None
    except PlaitError as error:
        error.hint = error.hint or "Put that right in the checkout on this host, and try again."
        raise


@_with_hints()
def plan(store: Store, checkout: Checkout, request: Request) -> Plan:
    """What `publish` would do. It writes nothing to the remote."""
    with routed(checkout, request.remote) as route:
        return prepare(store, checkout, request, route, []).plan


@_with_hints()
def publish(store: Store, checkout: Checkout, request: Request, record: Path) -> Published:
    """Safe to repeat after any failure. `record` is a file of this work's own."""
    with records.held(record) as noted, routed(checkout, request.remote) as route:
        ready = prepare(store, checkout, request, route, noted.pushes)
        plan, route, branch = ready.plan, ready.route, ready.branch
        head = History(store, checkout, ready.wording, branch.commits).write(ready.unpublished, plan.title, plan.target)
        if head != branch.tip and not branch.recorded:
            raise branch.moved()
        noted.add(records.Push(head, branch.name, plan.title))
        if head != branch.tip:
            route.head.remote.push(store, head, branch.name, over=branch.tip)
        todo = [f"Resolve its conflicts with {plan.target}, in {listed(plan.conflicts)}."] if plan.conflicts else []
        if not (forge := route.signed_in):
            why = route.forge.signed_out() if route.forge else ()
            return Published(plan, head, request.number, None, " ".join([_by_hand(route, plan), *todo, *why]))
        try:
            pull = _update(forge, ready, ready.pull) if ready.pull else _create(forge, ready)
        except PlaitError as error:
            hint = f"{error.hint} Publishing again goes on from here." + (
                "" if ready.pull else f" Or: {_by_hand(route, plan)}"
            )
            raise PlaitError(f"The branch {branch.name} is pushed, but {error.message}", hint, error.kind) from None
        return Published(plan, head, pull.number, pull.url, " ".join(todo))


@_with_hints()
def newer_base(
    store: Store, checkout: Checkout, base: Commit, remote: str | None, target: str | None, began_on: str | None
) -> tuple[str, Commit]:
    """The target's name, and a commit that holds both the target and `base`."""
    store.require(base)
    with routed(checkout, remote) as route:
        found = Target.fetch(store, route.base, route.base.remote.branches(store), base, target, began_on)
    if not found.ahead:
        return found.name, base
    if store.git.succeeds("merge-base", "--is-ancestor", base, found.tip):
        return found.name, found.tip
    tree, conflicts = found.merged(store, store.tree(base))
    if conflicts:
        raise refused(
            f"The work's base has changes of its own that conflict with {found.name}, in {listed(conflicts)}.",
            f"Run `plait apply --branch NAME`, and merge {found.name} into that branch yourself.",
        )
    return found.name, store.commit(tree, [base, found.tip], f"Merge {found.name}\n")


@_with_hints()
def feedback(checkout: Checkout, remote: str | None, number: int) -> Feedback:
    with routed(checkout, remote) as route:
        forge = route.require_sign_in()
        pull = forge.pull(base := route.base.known, number)

        def bounded(remarks: Iterable[Remark]) -> list[Remark]:
            return [_bounded(remark, route.secrets) for remark in islice(remarks, MOST_REMARKS)]

        return Feedback(pull.state, bounded(forge.failing(base, pull)), bounded(forge.comments(base, pull)))


@_with_hints()
def issue(checkout: Checkout, url: str) -> tuple[str, str]:
    """An issue's title and body. A public one needs no sign-in."""
    found = re.fullmatch(r"(https?://[^?#\s]+?)(?:/-)?/(?:issues|work_items)/(\d+)/?(?:[?#].*)?", url.strip())
    if not found:
        raise invalid("That is not the address of an issue.", "Give one such as https://github.com/team/app/issues/12.")
    git, address = checkout.git.unattended(60), Address.parse(found[1])
    for name in git.text("remote").split():
        if (remote := Remote.named(checkout, name).address).origin == address.origin and not address.user:
            address = replace(address, user=remote.user, password=remote.password)
    with ExitStack() as stack:
        if not (forge := finding.find(git, address, stack)):
            hint = "Check the address and the network. Plait reads issues from GitHub, GitLab, Gitea and Forgejo."
            raise PlaitError(f"No forge answers at {address.authority}.", hint, Kind.UNAVAILABLE)
        try:
            title, body = forge.issue(finding.path_on(forge.site, address), int(found[2]))
        except PlaitError as error:
            if forge.account or error.kind == Kind.UNAVAILABLE:
                raise
            raise PlaitError(error.message, " ".join(forge.signed_out()), error.kind) from None
    return printable(title), printable(body)


def _bounded(remark: Remark, secrets: set[str]) -> Remark:
    text = cut(hidden(printable(remark.text), secrets), LONGEST_REMARK)
    return replace(remark, text=text, author=printable(remark.author), path=remark.path and printable(remark.path))


def _create(forge: Forge, ready: Prepared) -> Pull:
    plan, route = ready.plan, ready.route
    proposal = Proposal(plan.branch, plan.target, plan.title, plan.body, ready.wording.request.draft)
    try:
        return forge.create(route.base.known, route.head.known, proposal)
    except PlaitError:
        # Another host was faster, or the reply was lost.
        if pull := open_pull(route, plan.branch):
            return pull
        raise


def _update(forge: Forge, ready: Prepared, pull: Pull) -> Pull:
    plan = ready.plan
    pairs = (plan.title, pull.title), (plan.body, pull.body), (plan.target, pull.target)
    title, body, target = (None if wanted == now else wanted for wanted, now in pairs)
    if title or target or body is not None:
        forge.update(ready.route.base.known, pull, title, body, target)
    return pull


def _by_hand(route: Route, plan: Plan) -> str:
    if route.forge:
        page = route.forge.new_pull_url(plan.repository, plan.head_repository, plan.branch, plan.target)
        return f"Open the pull request, if it has none, at <{page}>."
    return f"Ask for the branch {plan.branch} of {plan.head_repository} to be merged into {plan.target}."
