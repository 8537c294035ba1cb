"""Each model's latest shadow: how far it has got with each patient, and where it disagreed."""

from collections.abc import Sequence

from msgspec import Struct, structs
from sqlalchemy import Connection, delete, func, insert, select, update

from heartward_cloud.models.package import ModelName
from heartward_cloud.models.schema import disagreements, marks, shadows
from heartward_cloud.store.database import as_record, upsert


class Shadow(Struct, frozen=True):
    """A candidate beside the `baseline`, which is None for the installed model."""

    model: ModelName
    id: str
    candidate: str
    baseline: str | None
    started_us: int
    running: bool = True
    problem: str | None = None


class Disagreement(Struct, frozen=True):
    """What the two models said of one subject, such as a kind of alert."""

    patient_id: str
    start_us: int
    end_us: int
    subject: str
    serving: str
    candidate: str
    study_id: str | None = None
    id: int | None = None


class Tally(Struct, frozen=True):
    """How many beats, studies or records were compared and differed, and in how much ECG."""

    signal_s: float = 0.0
    compared: int = 0
    differing: int = 0


class Comparison(Struct, frozen=True):
    """What came of a patient's data up to a time."""

    until_us: int
    tally: Tally = Tally()
    disagreements: Sequence[Disagreement] = ()


def start(connection: Connection, shadow: Shadow) -> None:
    """Begin a shadow in place of the model's last one and all that it found."""
    for table in (shadows, marks, disagreements):
        connection.execute(delete(table).where(table.c.model == shadow.model))
    connection.execute(insert(shadows).values(structs.asdict(shadow)))


def stop(connection: Connection, shadow: Shadow, problem: str | None = None) -> None:
    """End a shadow. What it found stays."""
    connection.execute(
        update(shadows).where(shadows.c.id == shadow.id).values(running=False, problem=problem)
    )


def latest(connection: Connection) -> dict[ModelName, Shadow]:
    """Give each model's latest shadow, running or not."""
    found = (as_record(row, Shadow) for row in connection.execute(select(shadows)))
    return {shadow.model: shadow for shadow in found}


def mark_us(connection: Connection, model: ModelName, patient_id: str) -> int:
    """Give the time up to which a patient has been compared, or 0."""
    query = select(marks.c.until_us).where(marks.c.model == model, marks.c.patient_id == patient_id)
    return connection.scalar(query) or 0


def record(connection: Connection, shadow: Shadow, patient_id: str, from_us: int, found: Comparison) -> None:
    """Add a comparison, unless the shadow has ended or another worker has moved the mark meanwhile."""
    model = shadow.model
    still = select(shadows.c.running).where(shadows.c.id == shadow.id).with_for_update()
    if not connection.scalar(still) or mark_us(connection, model, patient_id) != from_us:
        return
    tally = structs.asdict(found.tally)
    adding = upsert(connection, marks).values(
        model=model, patient_id=patient_id, until_us=found.until_us, **tally
    )
    totals = {name: marks.c[name] + value for name, value in tally.items()}
    connection.execute(
        adding.on_conflict_do_update(
            index_elements=marks.primary_key, set_={"until_us": found.until_us, **totals}
        )
    )
    column = disagreements.c
    for each in found.disagreements:
        # An episode that runs on from the span before is one disagreement.
        continued = update(disagreements).where(
            column.model == model,
            column.patient_id == patient_id,
            column.subject == each.subject,
            column.serving == each.serving,
            column.candidate == each.candidate,
            column.end_us == each.start_us,
        )
        if not connection.execute(continued.values(end_us=each.end_us)).rowcount:
            row = {name: value for name, value in structs.asdict(each).items() if name != "id"}
            connection.execute(insert(disagreements).values(model=model, **row))


def tally(connection: Connection, model: ModelName) -> Tally:
    """Sum a model's comparisons over all the patients."""
    sums = select(*(func.coalesce(func.sum(marks.c[name]), 0) for name in Tally.__struct_fields__))
    signal_s, compared, differing = connection.execute(sums.where(marks.c.model == model)).one()
    return Tally(float(signal_s), int(compared), int(differing))


def count_by_subject(connection: Connection, model: ModelName) -> dict[str, int]:
    """Count a model's disagreements."""
    column = disagreements.c
    query = select(column.subject, func.count()).where(column.model == model).group_by(column.subject)
    return {row[0]: row[1] for row in connection.execute(query.order_by(column.subject))}


def search(
    connection: Connection,
    model: ModelName,
    limit: int,
    *,
    subject: str | None = None,
    before_id: int | None = None,
) -> list[Disagreement]:
    """List a model's disagreements, the last found first."""
    column = disagreements.c
    query = select(disagreements).where(column.model == model).order_by(column.id.desc()).limit(limit)
    if subject is not None:
        query = query.where(column.subject == subject)
    if before_id is not None:
        query = query.where(column.id < before_id)
    return [as_record(row, Disagreement) for row in connection.execute(query)]
