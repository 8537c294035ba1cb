"""`heartward admin user`: accounts, their passwords and their tokens."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from heartward.commands.admin.auditing import audited

if TYPE_CHECKING:
    from sqlalchemy import Connection

user = typer.Typer(help="People and programs that use the API.", no_args_is_help=True)

RoleName = Literal["admin", "doctor", "nurse", "patient"]
Wards = Annotated[list[str] | None, typer.Option("--ward", help="Repeat for each ward.")]
Email = Annotated[str | None, typer.Option(help="Where escalated alerts are mailed.")]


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
    from heartward_cloud.store import users
    from heartward_shared.clock import DAY_US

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
