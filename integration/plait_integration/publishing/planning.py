"""All that is settled before anything is written to a remote."""

from collections.abc import Sequence
from dataclasses import dataclass

from plait_integration.checkout import Checkout
from plait_integration.committing import filtered
from plait_integration.forges.forge import Pull
from plait_integration.publishing import branches, history
from plait_integration.publishing.records import Push
from plait_integration.publishing.routes import Route, with_a_place_to_push
from plait_integration.publishing.targets import Target
from plait_integration.publishing.terms import Request
from plait_integration.publishing.wording import Wording, is_unedited, template_of
from plait_integration.store import Store
from plait_proto.errors import refused
from plait_proto.publishing import Plan


@dataclass(frozen=True)
class Prepared:
    plan: Plan
    route: Route
    wording: Wording
    branch: branches.Branch
    pull: Pull | None
    # Commits of the base that are on no branch of the remote, other than this work's.
    unpublished: list[history.Logged]


def prepare(store: Store, checkout: Checkout, request: Request, route: Route, pushes: Sequence[Push]) -> Prepared:
    base = request.base
    store.require(base, request.result, *(step.commit for step in request.steps))
    tree = store.tree(filtered(store, checkout, base, request.result))
    if tree == store.tree(base):
        raise refused("The work changed nothing, so there is nothing to publish.", "Close it, or give it more to do.")
    route, pull = _route_and_pull(route, request)
    theirs = route.base.remote.branches(store)
    same = route.head.remote.address == route.base.remote.address
    tips = theirs.tips if same else route.head.remote.branches(store).tips
    chosen = request.target or (pull.target if pull else None)
    target = Target.fetch(store, route.base, theirs, base, chosen, request.began_on)
    merged, conflicts = target.merged(store, tree)
    if not conflicts and merged == store.tree(target.tip):
        raise refused(f"The branch {target.name} has all of the work's changes already.", "Close the work.")

    landed = (push.branch for push in reversed(pushes) if tips.get(push.branch) == push.head)
    name = request.branch or (pull.branch if pull else next(landed, None))
    if name == target.name and route.head.name == route.base.name:
        raise refused(f"The branch {name} is the target of the pull request.", "Choose another branch name.")
    ours = {*request.pushed, *(push.head for push in pushes)}
    branch = branches.choose(store, route.head.remote, tips, request, target.tip, name, ours)
    if branch.tip and not pull:
        pull = open_pull(route, branch.name)
    outgoing = history.log(store, base, [target.tip])
    others = {tip for tip in (*theirs.tips.values(), *tips.values()) if tip != branch.tip}
    unpublished = outgoing and history.log(store, base, [target.tip, *others.difference(store.lacking(others))])
    history.refuse_what_cannot_travel(store, checkout, unpublished)

    # By tree, since a commit of the base may have gone out under another name.
    sent = {commit.tree for commit in branch.commits}
    wording = Wording(request, route.secrets)
    title = wording.given_title() or (pull.title if pull else pushes[-1].title if pushes else wording.title())
    keep = pull and request.body is None and not is_unedited(pull.body)
    plan = Plan(
        forge=route.forge.name if route.forge else None,
        account=route.forge.account if route.forge else None,
        repository=route.base.name,
        head_repository=route.head.name,
        branch=branch.name,
        target=target.name,
        title=title,
        body=pull.body if pull and keep else wording.body(template_of(store, base)),
        unpushed=[c.line for c in outgoing if c.tree not in sent and not (c.is_internal and len(c.parents) > 1)],
        behind=target.ahead,
        conflicts=conflicts,
    )
    return Prepared(plan, route, wording, branch, pull, unpublished)


def open_pull(route: Route, branch: str) -> Pull | None:
    if not (forge := route.signed_in):
        return None
    pulls = forge.open_pulls(route.base.known, route.head.known, branch)
    return next((pull for pull in pulls if (pull.source, pull.branch) == (route.head.known.id, branch)), None)


def _route_and_pull(route: Route, request: Request) -> tuple[Route, Pull | None]:
    route = with_a_place_to_push(route)
    # With a branch that is named, a push updates the pull request even if its forge is out of reach.
    if request.number is None or (request.branch and not route.signed_in):
        return route, None
    pull = route.require_sign_in().pull(route.base.known, request.number)
    if request.branch not in (None, pull.branch):
        return route, None
    anew = "For a new pull request, choose another branch name."
    if pull.state != "open":
        raise refused(f"{pull.url} is {pull.state}.", anew if pull.state == "merged" else f"Reopen it. {anew}")
    if pull.source == route.base.known.id != route.head.known.id:
        return Route(route.forge, route.base, route.base), pull
    if pull.source != route.head.known.id:
        raise refused(f"{pull.url} comes from another fork than {route.head.name}.", f"Let its author publish. {anew}")
    return route, pull
