"""Seeing and setting a work's limits, and a project's policy."""

from pydantic import BaseModel, Field

from plait_coordinator.rules.hosts import limiting
from plait_coordinator.rules.model.limits import Budget, Policy, Spent, Terms
from plait_coordinator.rules.model.team import Role
from plait_coordinator.rules.people import rights
from plait_coordinator.rules.rounds import supervising
from plait_coordinator.rules.shown import shapes, views
from plait_coordinator.working.changing import Changing


class Spending(BaseModel):
    limits: Budget = Field(description="The work's own.")
    spent: Spent
    iterations: int
    most_iterations: int | None = Field(description="The limit on them that holds. Null if it is not supervised.")
    project: Terms = Field(description="Where its limits are lower, they hold.")
    reached: list[shapes.Limit]


class Budgets(Changing):
    def spending(self, id: str) -> Spending:
        work = self.get(id)
        work.terms = self.terms(work.project)
        return Spending(
            limits=work.budget,
            spent=work.charged,
            iterations=supervising.iterations(work),
            most_iterations=limiting.most_iterations(work) if work.supervision else None,
            project=work.terms,
            reached=views.view(work).reached,
        )

    def limit(self, id: str, new: Budget) -> Spending:
        with self._change(id, "limit", **new.model_dump(exclude_none=True)) as (work, _, _):
            rights.require_driver(self._me, work, steers=False)
            # Or a limit that a team file gave one agent could never be raised.
            changed = {name: None for name, limit in new.agent if limit != getattr(work.budget.agent, name)}
            for agent in (agent for round in work.rounds for agent in round.agents):
                agent.limits = agent.limits and agent.limits.model_copy(update=changed)
            work.budget = new
        return self.spending(id)

    def terms(self, project: str) -> Terms:
        with self._state.reading() as records:
            return records.terms(records.project(project).id).in_month(self._state.clock())

    def govern(self, project: str, policy: Policy) -> Terms:
        with self._state.transaction(Role.ADMIN) as transaction:
            found = transaction.records.project(project)
            terms = transaction.records.terms(found.id).model_copy(update={"policy": policy})
            transaction.records.save_terms(found.id, terms)
            transaction.record(
                "project.policy", self._me, project=found.name, policy=policy.model_dump(exclude_defaults=True)
            )
            transaction.reconsider(found.id)
        return self.terms(project)
