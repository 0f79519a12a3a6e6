"""What this host offers: its configuration as it is now, and how each harness last answered a probe."""

import asyncio
from contextlib import suppress
from pathlib import Path

from plait_host_agent import config, harnesses
from plait_host_agent.harnesses import Harness, Probe
from plait_proto.errors import PlaitError
from plait_proto.v1 import host_pb2 as pb


class Offers:
    def __init__(self, config_file: Path) -> None:
        self._file = config_file
        self._probes: dict[str, tuple[Harness, Probe]] = {}

    def host_config(self) -> config.HostConfig:
        with suppress(PlaitError):  # the offer reports a broken file
            return config.load(self._file).host
        return config.HostConfig()

    def harness(self, name: str) -> Harness:
        if harness := harnesses.available(config.load(self._file)).get(name):
            return harness
        raise PlaitError(f"This host has no harness {name!r}.", "Declare it in its config.toml.")

    async def offer(self, probe_again: bool = False) -> pb.Offer:
        try:
            settings = config.load(self._file)
        except PlaitError as error:
            return pb.Offer(problem=str(error))

        async def probed(name: str, harness: Harness) -> pb.Harness:
            if probe_again or name not in self._probes or self._probes[name][0] != harness:
                self._probes[name] = harness, await harness.probe()
            probe = self._probes[name][1]
            return pb.Harness(name=name, ready=probe.ready, version=probe.version, problem=probe.problem)

        found = await asyncio.gather(*(probed(*entry) for entry in harnesses.available(settings).items()))
        return pb.Offer(max_agents=min(settings.host.max_agents, 10_000), harnesses=found)
