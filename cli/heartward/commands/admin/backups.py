"""`heartward admin backup` and `heartward admin restore`."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Annotated

import typer

from heartward.commands.admin.auditing import audited
from heartward_shared.errors import HeartwardError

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
