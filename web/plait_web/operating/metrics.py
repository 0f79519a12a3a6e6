"""Figures for Prometheus. Every label comes from a fixed set, so none can hold an id, a name or code."""

import asyncio
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field
from http import HTTPMethod
from itertools import accumulate
from types import SimpleNamespace
from typing import Any, cast, get_args

from starlette.types import Scope

from plait_coordinator.rules.model.fleet import Presence
from plait_coordinator.rules.shown.shapes import WorkStatus
from plait_coordinator.transactions import State

CONTENT_TYPE = "text/plain; version=0.0.4"
_BOUNDS = 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0

_Labels = tuple[str, str, str]


@dataclass
class _Durations:
    counts: list[int] = field(default_factory=lambda: [0] * (len(_BOUNDS) + 1))
    seconds: float = 0


class Metrics:
    """It counts by itself, so that a coordinator which nobody scrapes never imports prometheus_client."""

    def __init__(self) -> None:
        self._requests: defaultdict[_Labels, _Durations] = defaultdict(_Durations)

    def observe(self, scope: Scope, status: int, seconds: float) -> None:
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
        durations = self._requests[method, _route(scope), str(status)]
        durations.counts[bisect_left(_BOUNDS, seconds)] += 1
        durations.seconds += seconds

    async def text(self, state: State, streams: int) -> bytes:
        requests = {labels: _Durations([*each.counts], each.seconds) for labels, each in self._requests.items()}
        return await asyncio.to_thread(_text, requests, state, streams)


def _route(scope: Scope) -> str:
    if not (route := scope.get("route")):
        return "other"
    # A route does not know the prefix under which it was included.
    return f"/api{route.path.removeprefix('/api')}" if scope["path"].startswith("/api/") else str(route.path)


def _text(requests: dict[_Labels, _Durations], state: State, streams: int) -> bytes:
    from prometheus_client import PROCESS_COLLECTOR, generate_latest
    from prometheus_client.core import GaugeMetricFamily as Gauge
    from prometheus_client.core import HistogramMetricFamily as Histogram

    with state.reading() as records:
        presences, statuses, cursor = records.hosts_by_presence(), records.works_by_status(), records.cursor()
    durations = Histogram("plait_request_seconds", "Time until a reply begins.", labels=["method", "route", "status"])
    for labels, each in requests.items():
        buckets = zip([*map(str, _BOUNDS), "+Inf"], accumulate(each.counts), strict=True)
        durations.add_metric(labels, list(buckets), each.seconds)
    hosts = Gauge("plait_hosts", "Hosts of every team.", labels=["presence"])
    for presence in Presence:
        hosts.add_metric([presence.value], presences[presence])
    works = Gauge("plait_works", "Works of every team.", labels=["status"])
    for status in get_args(WorkStatus):
        works.add_metric([status], statuses.get(status, 0))
    families = [
        durations,
        Gauge("plait_open_streams", "Streams of the API that this process serves.", streams),
        hosts,
        works,
        Gauge("plait_ledger_cursor", "The cursor of the newest event.", cursor),
        *PROCESS_COLLECTOR.collect(),
    ]
    return generate_latest(cast(Any, SimpleNamespace(collect=lambda: families)))
