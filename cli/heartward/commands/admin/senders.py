"""`heartward admin gateway` and `heartward admin device`: issue, list and revoke their credentials."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from heartward.commands.admin.auditing import audited

if TYPE_CHECKING:
    from heartward_shared.enrolment import DeviceCredential, GatewayBundle

gateway = typer.Typer(help="Cluster heads.", no_args_is_help=True)
device = typer.Typer(help="Wearables.", no_args_is_help=True)

Site = Annotated[str, typer.Option(help="A device may use any gateway of its site.")]
Out = Annotated[
    Path | None, typer.Option(dir_okay=False, help="Write to this private file, not standard output.")
]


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
