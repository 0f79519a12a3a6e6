"""The HTTP API, put together."""

from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi.security import HTTPBearer

from plait_coordinator.coordinator import Coordinator
from plait_web import dashboard, errors, pages
from plait_web.gate import OPENAPI, Gate
from plait_web.operating.feeds import Feeds
from plait_web.operating.limits import Limits, counting_streams
from plait_web.operating.rechecks import Rechecks
from plait_web.routes import (
    agents,
    attachments,
    budgets,
    discussion,
    drafts,
    events,
    evidence,
    hosts,
    personas,
    plans,
    presets,
    previews,
    projects,
    review,
    rooms,
    rounds,
    sign_in,
    steering,
    team,
    warnings,
    webhooks,
    works,
)


def described() -> FastAPI:
    """The routes, with nothing behind them."""
    app = FastAPI(
        title="Plait",
        version=version("plait"),
        openapi_url=OPENAPI,
        # Both pages load their scripts from elsewhere.
        docs_url=None,
        redoc_url=None,
        # Or a variable in the environment could turn it on.
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
        # The gate checks the token; this only describes it.
        dependencies=[Depends(HTTPBearer(auto_error=False)), Depends(counting_streams)],
        responses={"default": {"model": errors.Failure, "description": "What happened, and what to do next."}},
        generate_unique_id_function=lambda route: route.name,
    )
    for routes in (
        works,
        plans,
        rounds,
        rooms,
        budgets,
        agents,
        steering,
        warnings,
        discussion,
        review,
        evidence,
        events,
        projects,
        hosts,
        personas,
        presets,
        drafts,
        attachments,
        webhooks,
        team,
        sign_in,
    ):
        app.include_router(routes.router, prefix="/api")
    app.include_router(previews.router, prefix="/api")
    return app


def create_app(coordinator: Coordinator) -> FastAPI:
    app = described()
    app.state.coordinator, app.state.limits, app.state.rechecks = coordinator, Limits(), Rechecks(coordinator.state)
    app.state.feeds = Feeds(coordinator.state)
    app.include_router(pages.router)
    dashboard.install(app)
    errors.install(app)
    app.add_middleware(Gate, coordinator=coordinator)
    app.add_middleware(errors.without_a_database)
    return app
