"""The stored versions of each model, which of them serves, and what each worker runs."""

from collections.abc import Mapping

from msgspec import Struct, structs
from sqlalchemy import ColumnElement, Connection, delete, insert, select, update

from heartward_cloud.errors import ConflictError, NotFoundError
from heartward_cloud.models.package import ModelName
from heartward_cloud.models.schema import promotions, uses, versions
from heartward_cloud.store.database import as_record, upsert

# Bounds the room that models take in the database and in every backup.
MAX_VERSIONS = 20


class Version(Struct, frozen=True):
    """A stored model. `cost_ratio` is its CPU time in its trial, against the shipped model's."""

    model: ModelName
    version: str
    added_us: int
    added_by: str
    cost_ratio: float
    card: str | None


class Use(Struct, frozen=True):
    """The version that a worker runs, and why if that is not the one that was promoted."""

    model: ModelName
    role: str
    worker_index: int
    version: str
    problem: str | None


_LISTED = select(*(versions.c[name] for name in Version.__struct_fields__))


def _is(model: ModelName, version: str) -> ColumnElement[bool]:
    return (versions.c.model == model) & (versions.c.version == version)


def add(connection: Connection, version: Version, content: bytes) -> None:
    """Store a version. Adding it again replaces the stored copy, which mends a damaged one."""
    others = [each for each in versions_of(connection, version.model) if each.version != version.version]
    if len(others) >= MAX_VERSIONS:
        raise ConflictError(f"a model may have {MAX_VERSIONS} versions at most: remove one")
    remove(connection, version.model, version.version)
    connection.execute(insert(versions).values(content=content, **structs.asdict(version)))


def remove(connection: Connection, model: ModelName, version: str) -> None:
    """Delete a version."""
    connection.execute(delete(versions).where(_is(model, version)))


def versions_of(connection: Connection, model: ModelName) -> list[Version]:
    """List a model's versions, newest first."""
    query = _LISTED.where(versions.c.model == model).order_by(versions.c.added_us.desc())
    return [as_record(row, Version) for row in connection.execute(query)]


def get(connection: Connection, model: ModelName, version: str) -> Version:
    """Find a version."""
    if (row := connection.execute(_LISTED.where(_is(model, version))).first()) is None:
        raise NotFoundError(f"the {model} model has no version {version}")
    return as_record(row, Version)


def content(connection: Connection, model: ModelName, version: str) -> bytes:
    """Give a version's zip file."""
    packed: bytes | None = connection.scalar(select(versions.c.content).where(_is(model, version)))
    if packed is None:
        raise NotFoundError(f"the {model} model has no version {version}")
    return packed


def histories(connection: Connection) -> dict[ModelName, list[str]]:
    """Give each model's promoted versions, oldest first."""
    stored = {row.model: row.history for row in connection.execute(select(promotions))}
    return {model: stored.get(model, []) for model in ModelName}


def serving(connection: Connection) -> dict[ModelName, str | None]:
    """Give the version that each model should serve; None is the installed one."""
    return {model: history[-1] if history else None for model, history in histories(connection).items()}


def lock_history(connection: Connection, model: ModelName) -> list[str]:
    """Give a model's promoted versions, and keep other changes of the model waiting until the commit."""
    connection.execute(
        upsert(connection, promotions).values(model=model, history=[]).on_conflict_do_nothing()
    )
    query = select(promotions.c.history).where(promotions.c.model == model).with_for_update()
    history: list[str] = connection.execute(query).scalar_one()
    return history


def set_history(connection: Connection, model: ModelName, history: list[str]) -> None:
    """Replace a locked history."""
    connection.execute(update(promotions).where(promotions.c.model == model).values(history=history))


def uses_of(connection: Connection, model: ModelName) -> list[Use]:
    """List what each worker last said that it runs."""
    query = select(uses).where(uses.c.model == model).order_by(uses.c.role, uses.c.worker_index)
    return [as_record(row, Use) for row in connection.execute(query)]


def report_use(
    connection: Connection,
    role: str,
    index: int,
    count: int,
    running: Mapping[ModelName, tuple[str, str | None]],
) -> None:
    """Note each version and problem of one of a role's `count` workers, and forget workers past the count."""
    column = uses.c
    connection.execute(
        delete(uses).where(
            column.role == role, (column.worker_index == index) | (column.worker_index >= count)
        )
    )
    rows = [structs.asdict(Use(model, role, index, *state)) for model, state in running.items()]
    connection.execute(upsert(connection, uses).on_conflict_do_nothing(), rows)
