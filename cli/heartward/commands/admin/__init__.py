"""`heartward admin`: manage users, gateways and devices. It needs the cloud's `HEARTWARD_*` variables."""

import typer

from heartward.commands.admin import backups, models, patients, senders, users

app = typer.Typer()
admin = typer.Typer(
    help="Manage users, gateways and devices; back up, restore and erase.", no_args_is_help=True
)
app.add_typer(admin, name="admin")
admin.add_typer(users.user, name="user")
admin.add_typer(senders.gateway, name="gateway")
admin.add_typer(senders.device, name="device")
admin.add_typer(patients.patient, name="patient")
admin.add_typer(models.model, name="model")


@admin.command()
def authority() -> None:
    """Print the certificate that browsers and programs need in order to trust the API."""
    from heartward_cloud.services import open_services

    with open_services() as services:
        print(services.trust.cloud_authority(), end="")


admin.command()(backups.backup)
admin.command()(backups.restore)
