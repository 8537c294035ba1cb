"""`heartward admin`: manage users, gateways and devices. It needs the cloud's `HEARTWARD_*` variables."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, TYPE_CHECKING, Annotated, Literal

import typer

from heartward_shared.errors import HeartwardError

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from heartward_cloud.services import Services
    from heartward_shared.enrolment import DeviceCredential, GatewayBundle

app = typer.Typer()
admin = typer.Typer(
    help="Manage users, gateways and devices; back up, restore and erase.", no_args_is_help=True
)
user = typer.Typer(help="People and programs that use the API.", no_args_is_help=True)
gateway = typer.Typer(help="Cluster heads.", no_args_is_help=True)
device = typer.Typer(help="Wearables.", no_args_is_help=True)
patient = typer.Typer(help="Admissions.", no_args_is_help=True)
app.add_typer(admin, name="admin")
admin.add_typer(user, name="user")
admin.add_typer(gateway, name="gateway")
admin.add_typer(device, name="device")
admin.add_typer(patient, name="patient")

Site = Annotated[str, typer.Option(help="A device may use any gateway of its site.")]
Out = Annotated[
    Path | None, typer.Option(dir_okay=False, help="Write to this private file, not standard output.")
]
RoleName = Literal["admin", "doctor", "nurse", "patient"]
Wards = Annotated[list[str] | None, typer.Option("--ward", help="Repeat for each ward.")]
Email = Annotated[str | None, typer.Option(help="Where escalated alerts are mailed.")]
SecretsDir = Annotated[
    Path | None,
    typer.Option(
        envvar="HEARTWARD_SECRETS_DIR",
        exists=True,
        file_okay=False,
        help="A folder of further secrets, such as gateways' bundles.",
    ),
]


@contextmanager
def audited(context: typer.Context, patient_id: str = "") -> Iterator["Services"]:
    """Open the services for a change, and put the command in the audit log once it has worked."""
    from heartward_cloud.people import audit
    from heartward_cloud.services import open_services

    with open_services() as services:
        yield services
        entry = audit.Entry(
            time_us=services.clock(),
            user_name=f"shell:{os.getuid()}",
            action="admin" + context.command_path.partition(" admin")[2],
            patient_ids=patient_id,
            details=json.dumps(context.params, default=str),
        )
        with services.database.write() as connection:
            audit.add(connection, [entry])


@contextmanager
def _changing_user(context: typer.Context, name: str) -> Iterator[tuple["Connection", int]]:
    from heartward_cloud.people.bearers import changing_access

    with audited(context) as services, changing_access(services, name) as connection:
        yield connection, services.clock()


@user.command("add")
def add_user(
    context: typer.Context,
    name: str,
    role: Annotated[RoleName, typer.Option()],
    wards: Wards = None,
    patient_id: Annotated[str | None, typer.Option(help="For the patient role.")] = None,
    email: Email = None,
) -> None:
    """Add a user, by default for all wards, and print the password made for them."""
    from heartward_cloud.store import users

    password = users.new_secret()
    new = users.User(
        name=name,
        role=users.Role(role),
        wards=tuple(wards) if wards else None,
        patient_id=patient_id,
        email=email,
    )
    with _changing_user(context, name) as (connection, _):
        users.add(connection, new, password)
    print(password)


@user.command("list")
def list_users() -> None:
    """Print each user's name, role, wards or patient, mail address and state."""
    from heartward_cloud.services import open_services
    from heartward_cloud.store import users

    with open_services() as services, services.database.read() as connection:
        for each in users.search(connection):
            sees = each.patient_id or ", ".join(each.wards or ["all wards"])
            print(
                each.name,
                each.role,
                sees,
                each.email or "-",
                "disabled" if each.disabled_us else "enabled",
                sep="\t",
            )


@user.command("change")
def change_user(
    context: typer.Context,
    name: str,
    role: RoleName | None = None,
    wards: Wards = None,
    all_wards: Annotated[bool, typer.Option("--all-wards")] = False,
    email: Email = None,
    enabled: Annotated[
        bool | None, typer.Option("--enable/--disable", help="Disabling also revokes all their tokens.")
    ] = None,
) -> None:
    """Change what is given, and leave the rest. An empty --email removes the address."""
    from heartward_cloud.store import users

    if wards and all_wards:
        raise typer.BadParameter("give --ward or --all-wards, not both")
    with _changing_user(context, name) as (connection, now_us):
        changes: dict[str, object] = {}
        if role is not None:
            changes["role"] = users.Role(role)
        if wards or all_wards:
            changes["wards"] = tuple(wards) if wards else None
        if email is not None:
            changes["email"] = email or None
        if enabled is not None:
            changes["disabled_us"] = None if enabled else now_us
        users.change(connection, name, **changes)


@user.command("password")
def reset_password(context: typer.Context, name: str) -> None:
    """Replace a user's password, sign out their sessions and screens, and print the new one."""
    from heartward_cloud.store import users

    password = users.new_secret()
    with _changing_user(context, name) as (connection, _):
        users.set_password(connection, name, password)
    print(password)


@user.command("token")
def issue_token(
    context: typer.Context,
    name: str,
    days: Annotated[int, typer.Option(min=1, max=3650)] = 30,
    label: Annotated[str | None, typer.Option(help="What it is for.")] = None,
    read_only: Annotated[bool, typer.Option("--read-only")] = False,
) -> None:
    """Print a new API key that acts as a user."""
    from heartward_cloud.people.bearers import DAY_US
    from heartward_cloud.store import users

    with _changing_user(context, name) as (connection, now_us):
        token = users.issue_token(
            connection, now_us, name, now_us + days * DAY_US, label=label, read_only=read_only
        )
    print(token)


@user.command("tokens")
def list_tokens(name: str) -> None:
    """Print the id, kind, expiry and label of each of a user's sessions, screens and API keys."""
    from heartward_cloud.services import open_services
    from heartward_cloud.store import users
    from heartward_shared.clock import to_datetime

    with open_services() as services, services.database.read() as connection:
        for each in users.tokens_of(connection, services.clock(), name):
            expiry = "never" if each.expires_us is None else f"{to_datetime(each.expires_us):%Y-%m-%dT%H:%MZ}"
            print(each.id, each.kind, expiry, each.label or "-", sep="\t")


@user.command("revoke")
def revoke_token(context: typer.Context, name: str, token_id: str) -> None:
    """Revoke one of a user's tokens, by its id in `tokens`."""
    from heartward_cloud.store import users

    with _changing_user(context, name) as (connection, _):
        users.revoke_token(connection, name, token_id)


def _hand_over(credential: "GatewayBundle | DeviceCredential", out: Path | None) -> None:
    if out is None:
        print(credential.to_json().decode(), end="")
    else:
        credential.save(out)


@gateway.command("enrol")
def enrol_gateway(
    context: typer.Context,
    gateway_id: str,
    site: Site = "main",
    ward_host: Annotated[
        list[str] | None, typer.Option(help="A name or address that its devices dial.")
    ] = None,
    out: Out = None,
) -> None:
    """Issue the bundle that sets up a gateway. For a known id, the one before stops working."""
    from heartward_cloud import enrolment

    with audited(context) as services:
        _hand_over(enrolment.enrol_gateway(services, gateway_id, site=site, ward_hosts=ward_host or ()), out)


@device.command("enrol")
def enrol_device(
    context: typer.Context,
    device_id: str,
    kind: Annotated[Literal["ecg", "spo2", "pressure", "temperature", "heart_rate"], typer.Option()],
    site: Site = "main",
    interval_s: Annotated[
        float | None, typer.Option(help="How often it reports; by default as its kind does.")
    ] = None,
    gateway_url: Annotated[
        list[str] | None, typer.Option("--gateway", help="A gateway's mqtts:// address.")
    ] = None,
    out: Out = None,
) -> None:
    """Issue a device's credential. For a known id, the one before stops working."""
    from heartward_cloud import enrolment

    with audited(context) as services:
        urls = gateway_url or ()
        _hand_over(
            enrolment.enrol_device(
                services, device_id, kind, site=site, interval_s=interval_s, gateway_urls=urls
            ),
            out,
        )


@admin.command()
def authority() -> None:
    """Print the certificate that browsers and programs need in order to trust the API."""
    from heartward_cloud.services import open_services

    with open_services() as services:
        print(services.trust.cloud_authority(), end="")


@contextmanager
def _new_backup(path: Path) -> Iterator[IO[bytes]]:
    """Standard output, or a private file that gets its name only once it is whole."""
    if path == Path("-"):
        if sys.stdout.isatty():
            raise typer.BadParameter("send a backup to a file or a pipe, not a terminal")
        yield sys.stdout.buffer
        return
    if path.exists():
        raise typer.BadParameter(f"{path} exists already")
    with NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as draft:
        try:
            yield draft
            os.fsync(draft)
            Path(draft.name).replace(path)
        finally:
            Path(draft.name).unlink(missing_ok=True)


@admin.command()
def backup(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(dir_okay=False, help="A new file, or - for standard output.")],
    secrets_dir: SecretsDir = None,
) -> None:
    """Save the database, promoted models, authorities and secrets while the site runs. Not encrypted."""
    from heartward_cloud.upkeep.backup import back_up, note_backup

    with audited(context) as services:
        began_us = services.clock()
        try:
            with _new_backup(file) as out:
                back_up(services, out, secrets_dir)
        except OSError as error:
            raise HeartwardError(f"cannot back up to {file}: {error}") from error
        note_backup(services, began_us)


@admin.command()
def restore(
    context: typer.Context,
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="A backup, or - for standard input.")],
    secrets_dir: SecretsDir = None,
) -> None:
    """Fill an empty database and trust folder from a backup, before anything else is started."""
    from heartward_cloud.upkeep import backup
    from heartward_shared.clock import to_datetime

    del context.params["file"]
    with audited(context) as services:
        try:
            time_us = backup.restore(services, file, secrets_dir)
        except OSError as error:
            raise HeartwardError(f"cannot restore: {error}") from error
    print(f"Restored the site as it was at {to_datetime(time_us):%Y-%m-%dT%H:%M:%SZ}.")


@patient.command("find")
def find_patient(
    context: typer.Context, text: Annotated[str, typer.Argument(help="Part of a name or record number.")]
) -> None:
    """Print the id, name, record number, day of admission and state of each admission that matches."""
    from heartward_cloud.store import patients
    from heartward_shared.clock import to_datetime

    # A name there would outlast its erasure.
    del context.params["text"]
    with audited(context) as services, services.database.read() as connection:
        for each in patients.search(connection, text=text):
            state = "admitted" if each.discharged_us is None else "discharged"
            print(
                each.id,
                each.name,
                each.record_number or "-",
                to_datetime(each.admitted_us).date(),
                state,
                sep="\t",
            )


@patient.command("erase")
def erase_patient(
    context: typer.Context,
    patient_id: str,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Delete a discharged admission for good, with its signal, alerts, studies and accounts."""
    from heartward_cloud.store import patients
    from heartward_cloud.upkeep.erasure import erase

    with audited(context, patient_id) as services:
        with services.database.read() as connection:
            found = patients.get(connection, patient_id)
        if not yes:
            typer.confirm(f"Erase {found.name} ({found.record_number or found.id}) for good?", abort=True)
        erase(services, patient_id)


def _add_sender_commands(group: typer.Typer, kind_name: Literal["Gateway", "Device"]) -> None:
    @group.command(help=f"Revoke a {kind_name.lower()}'s credential, which disconnects it.")
    def revoke(context: typer.Context, sender_id: Annotated[str, typer.Argument(metavar="ID")]) -> None:
        from heartward_cloud.store import senders

        with audited(context) as services, services.database.write() as connection:
            senders.revoke(connection, services.clock(), getattr(senders, kind_name), sender_id)

    @group.command("list", help=f"Print each {kind_name.lower()}'s id, site and state.")
    def list_all() -> None:
        from heartward_cloud.services import open_services
        from heartward_cloud.store import senders

        with open_services() as services, services.database.read() as connection:
            for each in senders.search(connection, getattr(senders, kind_name)):
                print(each.id, each.site, "enrolled" if each.revoked_us is None else "revoked", sep="\t")


_add_sender_commands(gateway, "Gateway")
_add_sender_commands(device, "Device")
