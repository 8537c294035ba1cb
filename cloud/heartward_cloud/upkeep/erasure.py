"""Erasure of one admission from SQL and Redis."""

from collections.abc import Iterator, Sequence

from msgspec import structs
from sqlalchemy import ColumnElement, Connection, Table, delete, select, update

from heartward_cloud.buffer.contents import reading_key
from heartward_cloud.buffer.streams import RETENTION_S
from heartward_cloud.errors import ConflictError
from heartward_cloud.history import VITAL_KINDS, cut
from heartward_cloud.notify.deliveries import Status
from heartward_cloud.people import audit
from heartward_cloud.services import Services
from heartward_cloud.store import assignments, blocks, codec, counters, patients, schema
from heartward_cloud.store.assignments import FOREVER_US, Assignment
from heartward_cloud.store.database import stored_tables
from heartward_shared.clock import US_PER_S
from heartward_shared.frames import EcgFrame

# By then the archiver has stored the patient's last frames, and Redis has let go of them.
SETTLE_US = round(2.5 * RETENTION_S * US_PER_S)


def erase(services: Services, patient_id: str) -> None:
    """Delete a discharged patient and all that is theirs. If it is cut short, run it again."""
    services.board.record()
    audit.record(services)
    with services.database.read() as connection:
        _check_settled(connection, services.clock(), patient_id)
        worn = assignments.search(connection, patient_id=patient_id)
    for assignment in worn:
        with services.database.write() as connection:
            _erase_signal(connection, assignment)
    _forget(services, patient_id, worn)
    with services.database.write() as connection:
        _erase_records(connection, patient_id)
    # Redis may have been refilled from SQL meanwhile.
    _forget(services, patient_id, worn)
    services.directory.publish()


def _deliveries_of(patient_id: str) -> ColumnElement[bool]:
    theirs = select(schema.alerts.c.id).where(schema.alerts.c.subject == patient_id)
    return schema.deliveries.c.alert_id.in_(theirs)


def _check_settled(connection: Connection, now_us: int, patient_id: str) -> None:
    discharged_us = patients.get(connection, patient_id).discharged_us
    if discharged_us is None:
        raise ConflictError(f"patient {patient_id} is still admitted: discharge them first")
    if (wait_us := discharged_us + SETTLE_US - now_us) > 0:
        raise ConflictError(
            f"the patient's last signal is still being stored: try again in {-(-wait_us // US_PER_S)} s"
        )
    column = schema.deliveries.c
    pending = select(column.recipient).where(_deliveries_of(patient_id), column.status == Status.PENDING)
    if recipient := connection.scalar(pending.limit(1)):
        raise ConflictError(
            f"a message about the patient still waits for {recipient}: let it through or remove the recipient"
        )


def _erase_signal(connection: Connection, worn: Assignment) -> None:
    start_us, end_us = worn.clip(0, FOREVER_US)
    column = schema.blocks.c
    overlapping = (
        (column.device_id == worn.device_id) & (column.start_us < end_us) & (column.end_us > start_us)
    )
    shared = select(schema.blocks).where(overlapping, (column.start_us < start_us) | (column.end_us > end_us))
    edges = [codec.Block(*row) for row in connection.execute(shared)]
    connection.execute(delete(schema.blocks).where(overlapping))
    for first_us, last_us in ((0, start_us), (end_us, FOREVER_US)):
        blocks.add(connection, (part for edge in edges for part in _repacked(edge, first_us, last_us)))
    refused = schema.set_aside.c
    since = connection.execute(select(refused.id, refused.payload).where(refused.time_us >= start_us))
    if naming_it := [row.id for row in since if worn.device_id.encode() in row.payload]:
        connection.execute(delete(schema.set_aside).where(refused.id.in_(naming_it)))


def _repacked(block: codec.Block, start_us: int, end_us: int) -> Iterator[codec.Block]:
    """The part of a block within a span, which may be the device's next or last wearer's."""
    if block.kind == codec.BEATS:
        beats = codec.unpack_beats(block)
        inside = [index for index, time_us in enumerate(beats.times_us) if start_us <= time_us < end_us]
        times_us, labels = [beats.times_us[i] for i in inside], "".join(beats.labels[i] for i in inside)
        return codec.pack_beats([structs.replace(beats, times_us=times_us, labels=labels)])
    parts = (
        cut(frame, start_us, end_us)
        if isinstance(frame, EcgFrame)
        else (frame if start_us <= frame.time_us < end_us else None)
        for frame in codec.unpack_frames(block)
    )
    return codec.pack_frames(part for part in parts if part is not None)


def _erase_records(connection: Connection, patient_id: str) -> None:
    counters.begin_register_change(connection)
    connection.execute(delete(schema.deliveries).where(_deliveries_of(patient_id)))
    connection.execute(delete(schema.alerts).where(schema.alerts.c.subject == patient_id))
    entry, user = schema.audit.c, schema.users.c
    about_them = entry.patient_ids.contains(patient_id) | entry.details.contains(patient_id)
    # A change to one of their accounts may hold a mail address.
    for name in connection.scalars(select(user.name).where(user.patient_id == patient_id)):
        about_them |= entry.action.endswith(f"/users/{name}", autoescape=True)
        about_them |= entry.action.startswith("admin user") & entry.details.contains(
            f'"{name}"', autoescape=True
        )
    connection.execute(
        update(schema.audit).where(entry.details.is_not(None), about_them).values(details=None)
    )
    tables = stored_tables(connection)
    (register,) = (each for each in tables if each.name == schema.patients.name)
    _delete_with_dependants(connection, tables, register, register.c.id == patient_id)


def _delete_with_dependants(
    connection: Connection, tables: Sequence[Table], parent: Table, rows: ColumnElement[bool]
) -> None:
    """Follows the foreign keys, so that a table added later is erased too."""
    for child in tables:
        for key in child.foreign_keys:
            if key.references(parent):
                _delete_with_dependants(
                    connection, tables, child, key.parent.in_(select(key.column).where(rows))
                )
    connection.execute(delete(parent).where(rows))


def _forget(services: Services, patient_id: str, worn: Sequence[Assignment]) -> None:
    buffer = services.buffer
    services.board.forget(patient_id)
    buffer.rhythms.remove([patient_id])
    buffer.summaries.remove([patient_id])
    for assignment in worn:
        readings = buffer.readings.some([reading_key(assignment.device_id, kind) for kind in VITAL_KINDS])
        buffer.readings.remove([key for key, frame in readings.items() if assignment.covers(frame.time_us)])
    buffer.bearers.remove(
        [digest for digest, bearer in buffer.bearers.all().items() if bearer.user.patient_id == patient_id]
    )
