"""`heartward admin`: manage users, gateways and devices. It needs the cloud's `HEARTWARD_*` variables."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from heartward_shared.enrolment import DeviceCredential, GatewayBundle

app = typer.Typer()
admin = typer.Typer(help="Manage users, gateways and devices.", no_args_is_help=True)
user = typer.Typer(help="People and programs that use the API.", no_args_is_help=True)
gateway = typer.Typer(help="Cluster heads.", no_args_is_help=True)
device = typer.Typer(help="Wearables.", no_args_is_help=True)
app.add_typer(admin, name="admin")
admin.add_typer(user, name="user")
admin.add_typer(gateway, name="gateway")
admin.add_typer(device, name="device")

Site = Annotated[str, typer.Option(help="A device may use any gateway of its site.")]
Out = Annotated[
    Path | None, typer.Option(dir_okay=False, help="Write to this private file, not standard output.")
]
_DAY_US = 86_400_000_000


@user.command("add")
def add_user(
    name: str,
    role: Annotated[Literal["admin", "doctor", "nurse", "patient"], typer.Option()],
    ward: Annotated[
        list[str] | None, typer.Option(help="Repeat for each ward; by default all wards.")
    ] = None,
    patient_id: Annotated[str | None, typer.Option(help="For the patient role.")] = None,
) -> None:
    """Add a user, and print the password made for them."""
    from heartward_cloud.services import open_services
    from heartward_cloud.store import users

    password = users.new_secret()
    new = users.User(
        name=name, role=users.Role(role), wards=tuple(ward) if ward else None, patient_id=patient_id
    )
    with open_services() as services, services.database.write() as connection:
        users.add(connection, new, password)
    print(password)


@user.command("password")
def reset_password(name: str) -> None:
    """Replace a user's password, and print the new one."""
    from heartward_cloud.services import open_services
    from heartward_cloud.store import users

    password = users.new_secret()
    with open_services() as services, services.database.write() as connection:
        users.set_password(connection, name, password)
    print(password)


@user.command("token")
def issue_token(name: str, days: Annotated[int, typer.Option(min=1, max=3650)] = 30) -> None:
    """Print a new bearer token for a user."""
    from heartward_cloud.services import open_services
    from heartward_cloud.store import users

    with open_services() as services, services.database.write() as connection:
        token = users.issue_token(connection, services.clock(), name, services.clock() + days * _DAY_US)
    print(token)


def _hand_over(credential: "GatewayBundle | DeviceCredential", out: Path | None) -> None:
    if out is None:
        print(credential.to_json().decode(), end="")
    else:
        credential.save(out)


@gateway.command("enrol")
def enrol_gateway(
    gateway_id: str,
    site: Site = "main",
    ward_host: Annotated[
        list[str] | None, typer.Option(help="A name or address that its devices dial.")
    ] = None,
    out: Out = None,
) -> None:
    """Issue the bundle that sets up a gateway. For a known id, the one before stops working."""
    from heartward_cloud import enrolment
    from heartward_cloud.services import open_services

    with open_services() as services:
        _hand_over(enrolment.enrol_gateway(services, gateway_id, site=site, ward_hosts=ward_host or ()), out)


@device.command("enrol")
def enrol_device(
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
    from heartward_cloud.services import open_services

    with open_services() as services:
        urls = gateway_url or ()
        _hand_over(
            enrolment.enrol_device(
                services, device_id, kind, site=site, interval_s=interval_s, gateway_urls=urls
            ),
            out,
        )


def _add_sender_commands(group: typer.Typer, kind_name: Literal["Gateway", "Device"]) -> None:
    @group.command(help=f"Revoke a {kind_name.lower()}'s credential, which disconnects it.")
    def revoke(sender_id: Annotated[str, typer.Argument(metavar="ID")]) -> None:
        from heartward_cloud.services import open_services
        from heartward_cloud.store import senders

        with open_services() as services, services.database.write() as connection:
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
