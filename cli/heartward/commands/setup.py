"""`heartward setup`: what a deployment does before its services start. Each step can be repeated."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()
setup = typer.Typer(help="Prepare a deployment; docker compose runs these itself.", no_args_is_help=True)
app.add_typer(setup, name="setup")

Secrets = Annotated[Path, typer.Argument(file_okay=False, help="The folder that the secrets go under.")]


@setup.command()
def passwords(files: list[Path]) -> None:
    """Put a random password in each of these files that has none."""
    from heartward_cloud.trust.secret_files import password_in

    for file in files:
        password_in(file)


@setup.command()
def site(
    secrets: Secrets,
    gateway: Annotated[
        list[str] | None, typer.Option(help="Write ID/bundle.json for this id; repeat.")
    ] = None,
) -> None:
    """Migrate the database, add the user `admin` with admin/password, and enrol gateways."""
    from heartward.launcher import seeding
    from heartward_cloud.services import open_services
    from heartward_cloud.store.users import Role

    with open_services() as services:
        services.database.migrate()
        seeding.ensure_user(services, Role.ADMIN, secrets / "admin" / "password")
        services.trust.renew_authorities()
        for name in gateway or ():
            seeding.ensure_gateway(services, name, secrets / name / "bundle.json")


@setup.command()
def simulators(
    secrets: Secrets,
    patients: Annotated[int | None, typer.Option(min=0, help="As for `heartward simulate ward`.")] = None,
) -> None:
    """Admit the demo's patients, add the user `doctor`, and write what the simulators sign in with."""
    from heartward.launcher import seeding
    from heartward_cloud.services import open_services
    from heartward_cloud.store.users import Role
    from heartward_shared.private_files import update_private
    from heartward_simulators.ward import plan_ward

    with open_services() as services:
        seeding.ensure_user(services, Role.DOCTOR, secrets / "doctor.password")
        seeding.write_token(services, Role.DOCTOR, secrets / "doctor.token")
        update_private(secrets / "authority.pem", services.trust.cloud_authority().encode())
        seeding.admit_ward(services, plan_ward(patients), secrets / "devices")
