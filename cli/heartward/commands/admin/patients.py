"""`heartward admin patient`: find an admission, and erase it."""

from typing import Annotated

import typer

from heartward.commands.admin.auditing import audited

patient = typer.Typer(help="Admissions.", no_args_is_help=True)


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
