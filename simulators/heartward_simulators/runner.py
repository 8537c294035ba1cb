"""Runs a simulated ward: every patient's nodes, in one process."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from pathlib import Path

import httpx

from heartward_edge.fleet import open_nodes
from heartward_edge.node import Node
from heartward_shared.clock import US_PER_S, now_us
from heartward_shared.errors import HeartwardError
from heartward_simulators.echo_upload import answer_echo_request
from heartward_simulators.progress import Progress, Wearer
from heartward_simulators.scenario import Scenario
from heartward_simulators.source import TICK_US
from heartward_simulators.synthetic import SyntheticPatient
from heartward_simulators.ward import SimulatedPatient

logger = logging.getLogger(__name__)


async def run_ward(
    ward: Sequence[SimulatedPatient],
    *,
    credentials: Path,
    gateways: Sequence[str],
    state_dir: Path,
    api: httpx.AsyncClient | None = None,
) -> None:
    """Stream until cancelled. `credentials` holds `<device id>.json` for each device."""
    devices = [device for patient in ward for device in patient.devices.values()]
    # Before any node says that it is there, since importing SciPy's filters or Bumble takes a second.
    wearers = {patient.key: _wearer(patient) for patient in ward if not patient.over_ble}
    if len(wearers) < len(ward):
        from heartward_simulators.bluetooth.wearer import wear_sensors
    async with AsyncExitStack() as stack:
        files = (credentials / f"{device}.json" for device in devices)
        nodes = {node.device: node for node in stack.enter_context(open_nodes(files, gateways, state_dir))}
        if missing := set(devices) - nodes.keys():
            raise HeartwardError(f"{credentials / min(missing)}.json is the credential of another device")
        if api:
            await stack.enter_async_context(api)
        tasks = await stack.enter_async_context(asyncio.TaskGroup())
        tasks.create_task(_keep_pace(state_dir / "progress.json", wearers, nodes))
        for patient in ward:
            if not isinstance(scenario := patient.source, Scenario):
                continue
            if api and scenario.echo_upload:
                tasks.create_task(answer_echo_request(api, scenario, scenario.echo_upload))
            if patient.over_ble:
                worn = {sensor: nodes[device] for sensor, device in patient.devices.items()}
                tasks.create_task(wear_sensors(SyntheticPatient(scenario), worn))
        logger.info("simulating %d patients on %d nodes", len(ward), len(nodes))


def _wearer(patient: SimulatedPatient) -> Wearer:
    source = patient.source
    if isinstance(source, Scenario):
        return Wearer(SyntheticPatient(source), f"seed {source.seed}", patient.devices, source.battery)
    from heartward_simulators.replay import ReplayedPatient

    name = f"{source.name}, {source.lead}, {source.sample_count} samples at {source.sample_rate_hz} Hz"
    return Wearer(ReplayedPatient(source), name, patient.devices)


async def _keep_pace(path: Path, wearers: Mapping[str, Wearer], nodes: Mapping[str, Node]) -> None:
    def flush() -> None:
        for node in nodes.values():
            node.flush()

    progress = Progress(path, wearers, lambda frame: nodes[frame.device].send(frame), flush)
    shown_percent: dict[str, float] = {}
    try:
        while True:
            progress.advance(now_us())
            for key, wearer in wearers.items():
                if (percent := wearer.battery.percent_at(progress.elapsed_s(key))) != shown_percent.get(key):
                    shown_percent[key] = percent
                    for device in wearer.devices.values():
                        nodes[device].set_status(battery_percent=percent)
            await asyncio.sleep((TICK_US - now_us() % TICK_US) / US_PER_S)
    finally:
        progress.save()
