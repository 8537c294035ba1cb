"""Puts what an `admin` command did in the audit log."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from heartward_cloud.services import Services


def shell_user() -> str:
    """The name under which whoever runs a command goes on record."""
    return f"shell:{os.getuid()}"


@contextmanager
def audited(context: typer.Context, patient_id: str = "") -> Iterator["Services"]:
    """Open the services for a change, and put the command in the audit log once it has worked."""
    from heartward_cloud.people import audit
    from heartward_cloud.services import open_services

    with open_services() as services:
        yield services
        entry = audit.Entry(
            time_us=services.clock(),
            user_name=shell_user(),
            action="admin" + context.command_path.partition(" admin")[2],
            patient_ids=patient_id,
            details=json.dumps(context.params, default=str),
        )
        with services.database.write() as connection:
            audit.add(connection, [entry])
