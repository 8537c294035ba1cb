"""The demo: a local system with a simulated ward on it."""

import json
import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from heartward.launcher import seeding
from heartward.launcher.system import TEND_INTERVAL_S, LocalSystem
from heartward_cloud.store import senders
from heartward_cloud.store.users import Role
from heartward_simulators.ward import SimulatedPatient


@dataclass(frozen=True, slots=True)
class Access:
    """How to get in: a password for each user, and the doctor's token."""

    passwords: dict[str, str]
    token: str


def run_demo(
    system: LocalSystem, ward: Sequence[SimulatedPatient], ward_options: Sequence[str], *, as_json: bool
) -> NoReturn:
    """Start everything, say how to get in, and keep it running. `ward_options` select the same ward."""
    access = _start(system, ward, ward_options)
    if as_json:
        ready = {"url": system.url, "token": access.token, "pids": system.pids()}
        print(json.dumps(ready | {"passwords": access.passwords, "data_dir": str(system.folder)}), flush=True)
    else:
        print(_welcome(system, access, len(ward)), flush=True)
    while True:
        system.tend()
        time.sleep(TEND_INTERVAL_S)


def _start(system: LocalSystem, ward: Sequence[SimulatedPatient], ward_options: Sequence[str]) -> Access:
    services, folder = system.services, system.folder
    credentials, token_file = folder / "simulator" / "credentials", folder / "users" / "doctor.token"
    system.start_gateways()
    system.start_cloud()
    passwords = {
        role.value: seeding.ensure_user(services, role, folder / "users" / f"{role}.password")
        for role in (Role.DOCTOR, Role.ADMIN)
    }
    access = Access(passwords, seeding.write_token(services, Role.DOCTOR, token_file))
    seeding.admit_ward(services, ward, credentials)
    # Signal that waited for the cloud would be analysed late, and its first alerts with it.
    system.wait_until(lambda: system.workers_run(("ingest", "monitor")), "the monitor")
    services.directory.publish()  # The workers began before the ward was admitted.
    if ward:
        places = [
            f"--credentials={credentials}",
            f"--state-dir={credentials.parent}",
            f"--token-file={token_file}",
        ]
        gateways = [f"--gateway={url}" for url in system.gateway_urls]
        system.start(
            "simulator", "simulate", "ward", *ward_options, *places, *gateways, f"--api={system.url}"
        )
    system.start_watch()
    system.wait_until(system.workers_run, "the cloud")
    with services.database.read() as connection:
        gateway_ids, device_ids = (
            {each.id for each in senders.search(connection, kind) if each.revoked_us is None}
            for kind in (senders.Gateway, senders.Device)
        )
    gateway_ids &= system.children.keys()
    system.wait_until(lambda: services.buffer.reports.all().keys() >= gateway_ids, "the gateways")
    if gateway_ids:
        device_ids &= {patient.devices["ecg"] for patient in ward}
        system.wait_until(lambda: services.buffer.statuses.all().keys() >= device_ids, "the simulated nodes")
    return access


def _welcome(system: LocalSystem, access: Access, patients: int) -> str:
    sign_ins = "".join(f"  Sign in   {name} / {password}\n" for name, password in access.passwords.items())
    return (
        "Heartward is running. Ctrl-C stops it.\n\n"
        f"  Patients  {patients}, simulated\n"
        f"  Address   {system.url}\n"
        f"{sign_ins}"
        f"  Files     {shlex.quote(str(system.folder))}\n\n"
        "Read the alerts from another terminal:\n\n"
        f'  curl -H "Authorization: Bearer {access.token}" {system.url}/api/v1/alerts\n'
    )
