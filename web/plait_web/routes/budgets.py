from fastapi import APIRouter

from plait_coordinator.rules.model.limits import Budget, Policy, Terms
from plait_coordinator.working.budgets import Spending
from plait_web.parameters import Core, Id

router = APIRouter(tags=["limits"])


@router.get("/works/{work}/limits")
def get_limits(core: Core, work: Id) -> Spending:
    return core.budgets.spending(work)


@router.put("/works/{work}/limits")
def set_limits(core: Core, work: Id, limits: Budget) -> Spending:
    """A work that a limit has paused goes on at once, if it now can."""
    return core.budgets.limit(work, limits)


@router.get("/projects/{project}/policy")
def get_policy(core: Core, project: Id) -> Terms:
    return core.budgets.terms(project)


@router.put("/projects/{project}/policy")
def set_policy(core: Core, project: Id, policy: Policy) -> Terms:
    return core.budgets.govern(project, policy)
