"""The core tables. Times are microseconds since the Unix epoch. A change here needs a migration."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Date,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
    true,
)

metadata = MetaData()
# SQLite numbers rows by itself only in a column of exactly this type.
Serial = BigInteger().with_variant(Integer, "sqlite")

counters = Table(
    "counters",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", BigInteger, nullable=False),
)

patients = Table(
    "patients",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("record_number", Text),
    Column("birth_date", Date),
    Column("sex", Text),
    Column("ward", Text),
    Column("bed", Text),
    Column("simulated", Boolean, nullable=False),
    Column("admitted_us", BigInteger, nullable=False),
    Column("discharged_us", BigInteger),
    Column("standby_until_us", BigInteger),
    Column("limits", JSON, nullable=False),
    Column("known_af", Boolean, nullable=False),
    Index("patients_by_admission", "admitted_us", "id"),
)
Index(
    "patients_admitted_once",
    patients.c.record_number,
    unique=True,
    postgresql_where=patients.c.discharged_us.is_(None),
    sqlite_where=patients.c.discharged_us.is_(None),
)

gateways = Table(
    "gateways",
    metadata,
    Column("id", Text, primary_key=True),
    Column("site", Text, nullable=False),
    Column("password_hash", Text, nullable=False),
    Column("issued_us", BigInteger, nullable=False),
    Column("revoked_us", BigInteger),
    Column("ward_certificate", Text),
)

devices = Table(
    "devices",
    metadata,
    Column("id", Text, primary_key=True),
    Column("site", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("interval_s", Float, nullable=False),
    Column("password_hash", Text, nullable=False),
    Column("issued_us", BigInteger, nullable=False),
    Column("revoked_us", BigInteger),
)

assignments = Table(
    "assignments",
    metadata,
    Column("id", Text, primary_key=True),
    Column("device_id", ForeignKey("devices.id"), nullable=False, index=True),
    Column("patient_id", ForeignKey("patients.id"), nullable=False, index=True),
    Column("start_us", BigInteger, nullable=False),
    Column("end_us", BigInteger),
)

blocks = Table(
    "blocks",
    metadata,
    Column("device_id", Text, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("start_us", BigInteger, primary_key=True),
    Column("boot", BigInteger, primary_key=True),
    Column("first_seq", BigInteger, primary_key=True),
    Column("end_us", BigInteger, nullable=False),
    Column("summary", LargeBinary),
    Column("payload", LargeBinary, nullable=False),
    postgresql_partition_by="RANGE (start_us)",
)

ledger = Table(
    "ledger",
    metadata,
    Column("device_id", Text, primary_key=True),
    Column("boot", BigInteger, primary_key=True),
    Column("stored_seqs", LargeBinary, nullable=False),
)

set_aside = Table(
    "set_aside",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("time_us", BigInteger, nullable=False),
    Column("gateway_id", Text, nullable=False),
    Column("cause", Text, nullable=False),
    Column("payload", LargeBinary, nullable=False),
)

gaps = Table(
    "gaps",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("device_id", Text, nullable=False, index=True),
    Column("start_us", BigInteger, nullable=False),
    Column("end_us", BigInteger, nullable=False),
    Column("due_us", BigInteger, nullable=False, index=True),
    Column("has_ecg", Boolean, nullable=False, server_default=true()),
)

ABOUT_NO_PATIENT = "subject LIKE '%:%'"
alerts = Table(
    "alerts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("version", Integer, nullable=False),
    Column("subject", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("priority", Text, nullable=False),
    Column("onset_us", BigInteger, nullable=False),
    Column("raised_us", BigInteger, nullable=False),
    Column("ended_us", BigInteger),
    Column("ended_by", Text),
    Column("acknowledged_us", BigInteger),
    Column("acknowledged_by", Text),
    Column("late", Boolean, nullable=False),
    Column("reason", Text, nullable=False),
    Column("beat_times_us", JSON, nullable=False),
    Column("change", Text, nullable=False),
    Column("rate_bpm", Float),
    Column("recurrences", Integer, nullable=False),
    Column("recurred_us", BigInteger),
    Column("comments", JSON, nullable=False),
    Column("marked_false_us", BigInteger, index=True),
    Column("marked_false_by", Text),
    Column("paused_until_us", BigInteger),
    Column("waiting_us", BigInteger),
    Column("escalation_step", Integer, nullable=False),
    Column("escalated_to", JSON, nullable=False),
    Index("alerts_by_time", "raised_us", "id"),
    Index("alerts_by_subject", "subject", "raised_us", "id"),
    Index("alerts_by_kind", "kind", "raised_us", "id"),
    Index("alerts_by_priority", "priority", "raised_us", "id"),
    Index("alerts_by_end", "ended_us", "raised_us", "id"),
    *(
        Index(name, "raised_us", "id", postgresql_where=text(which), sqlite_where=text(which))
        for name, which in (
            ("active_alerts", "ended_us IS NULL"),
            ("unacknowledged_alerts", "acknowledged_us IS NULL"),
            ("false_alerts", "marked_false_us IS NOT NULL"),
            ("site_alerts", ABOUT_NO_PATIENT),
        )
    ),
)

users = Table(
    "users",
    metadata,
    Column("name", Text, primary_key=True),
    Column("role", Text, nullable=False),
    Column("password_hash", Text),
    Column("wards", JSON(none_as_null=True)),
    Column("patient_id", ForeignKey("patients.id")),
    Column("disabled_us", BigInteger),
    Column("email", Text),
)

tokens = Table(
    "tokens",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("user_name", ForeignKey("users.name"), nullable=False, index=True),
    Column("issued_us", BigInteger, nullable=False),
    Column("expires_us", BigInteger),
    Column("kind", Text, nullable=False),
    Column("label", Text),
    Column("read_only", Boolean, nullable=False),
)

sign_in_attempts = Table(
    "sign_in_attempts",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("name_digest", Text, nullable=False),
    Column("address", Text, nullable=False),
    Column("time_us", BigInteger, nullable=False),
)

audit = Table(
    "audit",
    metadata,
    Column("id", Text, primary_key=True),
    Column("time_us", BigInteger, nullable=False),
    Column("user_name", Text),
    Column("address", Text),
    Column("action", Text, nullable=False),
    Column("status", Integer),
    Column("patient_ids", Text, nullable=False),
    Column("details", Text),
    Index("audit_by_time", "time_us", "id"),
    Index("audit_by_user", "user_name", "time_us", "id"),
)

observations = Table(
    "observations",
    metadata,
    Column("id", Text, primary_key=True),
    Column("patient_id", ForeignKey("patients.id"), nullable=False),
    Column("time_us", BigInteger, nullable=False),
    Column("entered_by", Text, nullable=False),
    Column("entered", JSON, nullable=False),
    Index("observations_by_patient", "patient_id", "time_us", "id"),
)

contacts = Table(
    "contacts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("target", Text, nullable=False),
    Column("secret", Text),
    Column("wards", JSON(none_as_null=True)),
    Column("lowest_priority", Text, nullable=False),
    Column("with_names", Boolean, nullable=False),
)

chains = Table(
    "chains",
    metadata,
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("ward", Text),
    Column("priority", Text, nullable=False),
    Column("steps", JSON, nullable=False),
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("id", Text, primary_key=True),
    Column("recipient", Text, nullable=False),
    Column("alert_id", Text, nullable=False),
    Column("priority", Text, nullable=False),
    Column("queued_us", BigInteger, nullable=False),
    Column("title", Text, nullable=False),
    Column("body", Text, nullable=False),
    Column("status", Text, nullable=False, index=True),
    Column("attempts", Integer, nullable=False),
    Column("cause", Text),
    Index("deliveries_by_time", "queued_us", "id"),
)
