"""`heartward data`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def data(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="NAME", help="The databases to download, or `all`.")
    ] = None,
    folder: Annotated[
        Path | None,
        typer.Option(
            "--data", envvar="HEARTWARD_DATA", file_okay=False, help="Where the databases are kept."
        ),
    ] = None,
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="Fetch https://HOST/PATH from URL/HOST/PATH.")
    ] = None,
    accept_terms: Annotated[
        bool, typer.Option("--accept-terms", help="Accept terms beyond the licence, as CAMUS has.")
    ] = False,
) -> None:
    """List the public databases, or download some from their publishers."""
    from platformdirs import user_data_path

    from heartward_shared.errors import HeartwardError
    from heartward_training.download import DATABASES

    folder = folder or user_data_path("heartward") / "databases"
    if not names:
        _list(folder)
        return
    if unknown := set(names) - {*DATABASES, "all"}:
        raise HeartwardError(f"no database is called {min(unknown)!r}; choose from {', '.join(DATABASES)}")
    chosen = DATABASES if "all" in names else dict.fromkeys(names)
    fetched = [_download(name, folder, mirror, accept_terms) for name in chosen]
    if any(fetched):
        typer.echo(f"To train on them, set HEARTWARD_DATA to {folder.resolve()}")
    if not all(fetched):
        raise typer.Exit(1)


def _list(folder: Path) -> None:
    from heartward_training.download import DATABASES, is_complete

    typer.echo(f"{'Name':19}{'Holds':42}{'Licence':17}Here")
    for name, database in DATABASES.items():
        here = "yes" if is_complete(database, folder) else "unchecked" if (folder / name).is_dir() else "no"
        typer.echo(f"{name:19}{database.holds:42}{database.licence:17}{here}")
    typer.echo(f"\n`heartward data NAME...` downloads into {folder}")


def _download(name: str, folder: Path, mirror: str | None, accept_terms: bool) -> bool:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from heartward_training.download import DATABASES, DownloadError, download

    database, console = DATABASES[name], Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    try:
        if database.terms and not accept_terms:
            raise DownloadError(f"it is {database.terms}; agree with --accept-terms")
        with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
            task = bar.add_task(name, total=None)
            download(
                database,
                folder,
                mirror=mirror,
                progress=lambda n, of: bar.update(task, completed=n, total=of),
            )
    except DownloadError as error:
        typer.echo(f"heartward: {name}: {error}", err=True)
        return False
    typer.echo(f"{name}: complete. Licence: {database.licence}. Cite: {database.credit}.")
    return True
