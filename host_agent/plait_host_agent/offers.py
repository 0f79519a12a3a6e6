"""What this host offers: each harness, as its probe last found it."""

import asyncio
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import structlog

from plait_host_agent import config, confinement
from plait_host_agent.equipment import Equipment
from plait_host_agent.folders import Folders
from plait_host_agent.harnesses.base import Harness, Probe
from plait_host_agent.journal import Journal
from plait_host_agent.membership import consent
from plait_host_agent.running.redaction import Redactor
from plait_proto.errors import PlaitError
from plait_proto.v1 import host_pb2 as pb

_MOST_MODELS = 200
log = structlog.get_logger()


@dataclass(frozen=True)
class Standing:
    harness: Harness  # the one that was probed, since some learn their abilities from it
    probe: Probe
    unconfined: str  # why, if it would run so


class Offers:
    """Probes take up to seconds, so they run beside everything else, once for each state of the configuration."""

    def __init__(self, folders: Folders, journal: Journal, tasks: asyncio.TaskGroup) -> None:
        self._folders, self._journal, self._tasks = folders, journal, tasks
        self.outdated = asyncio.Event()  # the coordinator should be sent the offer again
        self.unable = ""  # why it can take no new work now
        self._probes: dict[str, tuple[object, asyncio.Task[Standing]]] = {}
        self._trial: tuple[config.ConfinementConfig, asyncio.Task[str]] | None = None

    def host_config(self) -> config.HostConfig:
        with suppress(PlaitError):  # the offer reports a broken file
            return config.load(self._folders.config).host
        return config.HostConfig()

    async def standing(self, equipment: Equipment, name: str) -> Standing:
        return await asyncio.shield(self._probe(equipment, name, again=False))

    async def offer(self, asked: pb.Probes) -> pb.Offer:
        offer = pb.Offer()
        try:
            offer.MergeFrom(await self._equipped(Equipment.load(self._folders), asked))
        except PlaitError as error:
            offer.problem = str(error)
        # Read last, so that an offer that waited for probes does not undo a change made meanwhile.
        try:
            offer.consent.MergeFrom(pb.Consent(**consent.load(self._folders).model_dump()))
        except PlaitError as error:
            offer.problem = str(error)
        offer.unable = self.unable
        offer.doubts.extend(key.hex() for key in self._journal.doubts())
        return offer

    async def _equipped(self, equipment: Equipment, asked: pb.Probes) -> pb.Offer:
        unconfined = await asyncio.shield(self._try_confinement(equipment, again=asked.all))
        probes = {name: self._probe(equipment, name, again=asked.all) for name in equipment.harnesses}
        awaited = set(probes) if asked.all else set()
        for name, probe in probes.items() if asked.unready else ():
            if asked.harness.lower() in ("", name.lower()) and not (probe.done() and probe.result().probe.ready):
                probes[name] = self._probe(equipment, name, again=True)
                awaited.add(name)
        if awaited:
            await asyncio.wait([probes[name] for name in awaited])
        for probe in probes.values():
            if not probe.done():
                probe.add_done_callback(lambda _: self.outdated.set())
        redact = Redactor(equipment.secrets())
        host = equipment.config.host
        return pb.Offer(
            max_agents=min(host.max_agents, 10_000),
            max_permission=host.max_permission,
            labels=host.labels,
            always_on=_has_no_battery() if host.always_on is None else host.always_on,
            unconfined=unconfined,
            servers=[server.name for server in equipment.servers],
            harnesses=[_message(name, equipment.harnesses[name], probe, redact) for name, probe in probes.items()],
        )

    async def settled(self) -> None:
        await asyncio.gather(*(asyncio.shield(probe) for _, probe in self._probes.values()))

    def close(self) -> None:
        for _, probe in self._probes.values():
            probe.cancel()

    def _try_confinement(self, equipment: Equipment, again: bool) -> asyncio.Task[str]:
        settings = equipment.config.confinement
        if not self._trial or self._trial[0] != settings or (again and self._trial[1].done()):
            self._trial = settings, self._tasks.create_task(confinement.unavailable(settings, self._folders.home))
        return self._trial[1]

    def _probe(self, equipment: Equipment, name: str, again: bool) -> asyncio.Task[Standing]:
        settings = equipment.harness(name), equipment.config.confinement
        before, probe = self._probes.get(name, (None, None))
        if not probe or before != settings or (again and probe.done()):
            self._probes[name] = settings, self._tasks.create_task(self._find_standing(equipment, settings[0]))
        return self._probes[name][1]

    async def _find_standing(self, equipment: Equipment, harness: Harness) -> Standing:
        try:
            if unconfined := await asyncio.shield(self._try_confinement(equipment, again=False)):
                return Standing(harness, await harness.probe(), unconfined)
            if (confined := await _confined_probe(equipment, harness)).ready:
                return Standing(harness, confined, "")
            if not (free := await harness.probe()).ready:
                return Standing(harness, free, "")
            # Once more, so that a passing fault does not take confinement away.
            if (confined := await _confined_probe(equipment, harness)).ready:
                return Standing(harness, confined, "")
            return Standing(harness, free, f"It does not work under confinement: {confined.problem}")
        except Exception as error:  # a tool can answer anything, and must not end the daemon by it
            log.exception("a probe broke", harness=harness.title)
            return Standing(
                harness, Probe(False, problem=f"Its probe failed ({type(error).__name__}). See the host's log."), ""
            )


@cache
def _has_no_battery() -> bool:
    with suppress(OSError):  # a container may have no such folder in /sys
        return psutil.sensors_battery() is None
    return True


async def _confined_probe(equipment: Equipment, harness: Harness) -> Probe:
    with TemporaryDirectory(dir=confinement.temporary_folders(), ignore_cleanup_errors=True) as temp:
        wrap = equipment.sandbox(harness, [Path(temp)]).wrap
        return await harness.probe(lambda command: wrap(["/usr/bin/env", f"TMPDIR={temp}", *command]))


def _message(name: str, harness: Harness, probe: asyncio.Task[Standing], redact: Redactor) -> pb.Harness:
    abilities = asdict((probe.result().harness if probe.done() else harness).abilities)
    message = pb.Harness(name=name, title=harness.title, protocol=abilities.pop("protocol"))
    message.abilities.extend(ability for ability, has in abilities.items() if has)
    if not probe.done():
        message.checking, message.problem = True, "It is still being checked."
        return message
    found = probe.result().probe
    message.ready, message.version, message.problem = found.ready, found.version, redact(found.problem)
    message.account, message.unconfined = redact(found.account), redact(probe.result().unconfined)
    message.models.extend(found.models[:_MOST_MODELS])
    return message
