"""`heartward admin model`: add a model, run it in shadow, promote it and roll it back."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from heartward.commands.admin.auditing import audited, shell_user

model = typer.Typer(help="The models that the cloud serves.", no_args_is_help=True)

Name = Literal["ecg", "twelve_lead", "risk", "echo", "echo_rcnn"]


@model.command()
def add(
    context: typer.Context,
    name: Name,
    source: Annotated[Path, typer.Argument(exists=True, help="The model's folder, or a zip file of it.")],
) -> None:
    """Store a model, unless it is corrupt or fails its trial, and print its version."""
    from heartward_cloud.models import actions
    from heartward_cloud.models.package import ModelName, pack, unpacked

    if source.is_dir():
        package = pack(source / name if (source / name).is_dir() else source)
    else:
        with unpacked(source.read_bytes()) as folder:
            package = pack(folder)
    with audited(context) as services:
        print(actions.add(services, ModelName(name), package, shell_user()).version)


@model.command("list")
def list_models() -> None:
    """Print what serves, what is stored, what each worker runs, and each shadow's tally."""
    from heartward_cloud.models.package import ModelName
    from heartward_cloud.models.views import model_view
    from heartward_cloud.services import open_services

    with open_services() as services:
        views = [model_view(services, name) for name in ModelName]
    for view in views:
        back = "installed" if view.rolls_back_to is None else f"rolls back to {view.rolls_back_to}"
        print(f"{view.name}: serving {view.serving} ({back})")
        for each in view.versions:
            print(
                f"  stored {each.version}: {each.cost_ratio:g} times the shipped CPU time, by {each.added_by}"
            )
        for use in view.workers:
            print(f"  {use.worker} runs {use.version}" + (f", since {use.problem}" if use.problem else ""))
        if shadow := view.shadow:
            state = (
                "running" if shadow.running else f"failed: {shadow.problem}" if shadow.problem else "stopped"
            )
            print(
                f"  shadow {shadow.candidate} against {shadow.baseline}, {state}: "
                f"{shadow.differing:,} of {shadow.compared:,} differ"
            )
            for subject, count in shadow.disagreements.items():
                print(f"    {subject}: {count}")


@model.command()
def shadow(
    context: typer.Context,
    name: Name,
    version: Annotated[str | None, typer.Argument()] = None,
    stop: Annotated[bool, typer.Option("--stop", help="End the shadow, and keep what it found.")] = False,
) -> None:
    """Compare a version with the one that serves. It raises no alert."""
    from heartward_cloud.models import actions
    from heartward_cloud.models.package import ModelName

    if stop == (version is not None):
        raise typer.BadParameter("give a version or --stop")
    with audited(context) as services:
        if version is None:
            actions.stop_shadow(services, ModelName(name))
        else:
            actions.start_shadow(services, ModelName(name), version)


@model.command()
def disagreements(
    name: Name,
    subject: Annotated[str | None, typer.Option(help="Only this one, such as atrial_fibrillation.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000)] = 100,
) -> None:
    """Print the time, patient and subject of each, then what the serving model and the candidate said."""
    from heartward_cloud.models import shadows
    from heartward_cloud.models.package import ModelName
    from heartward_cloud.services import open_services
    from heartward_shared.clock import to_datetime

    with open_services() as services, services.database.read() as connection:
        for each in shadows.search(connection, ModelName(name), limit, subject=subject):
            start = f"{to_datetime(each.start_us):%Y-%m-%dT%H:%M:%SZ}"
            print(start, each.patient_id, each.subject, each.serving, each.candidate, sep="\t")


@model.command()
def promote(context: typer.Context, name: Name, version: str) -> None:
    """Serve a version. Each worker changes over within seconds, with no gap in monitoring."""
    from heartward_cloud.models import actions
    from heartward_cloud.models.package import ModelName

    with audited(context) as services:
        actions.promote(services, ModelName(name), version)


@model.command()
def rollback(context: typer.Context, name: Name) -> None:
    """Serve the version from before the last promotion, and print it."""
    from heartward_cloud.models import actions
    from heartward_cloud.models.package import ModelName
    from heartward_cloud.models.views import model_view

    with audited(context) as services:
        actions.roll_back(services, ModelName(name))
        print(model_view(services, ModelName(name)).serving)


@model.command()
def remove(context: typer.Context, name: Name, version: str) -> None:
    """Delete a version that is not in use."""
    from heartward_cloud.models import actions
    from heartward_cloud.models.package import ModelName

    with audited(context) as services:
        actions.remove(services, ModelName(name), version)
