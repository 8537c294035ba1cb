"""The tables of diagnosis. Times are microseconds since the Unix epoch. A change here needs a migration."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
)

from heartward_cloud.store.schema import Serial, metadata

cases = Table(
    "cases",
    metadata,
    Column("patient_id", ForeignKey("patients.id"), primary_key=True),
    Column("version", Integer, nullable=False),
    Column("due", Boolean, nullable=False, index=True),
    Column("record", JSON(none_as_null=True)),
    Column("recorded_by", Text),
    Column("recorded_us", BigInteger),
    Column("state", JSON(none_as_null=True)),
    Column("announced", JSON(none_as_null=True)),
)

studies = Table(
    "studies",
    metadata,
    Column("id", Text, primary_key=True),
    Column("patient_id", ForeignKey("patients.id"), nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("uploaded_us", BigInteger, nullable=False),
    Column("uploaded_by", Text, nullable=False),
    Column("acquired_us", BigInteger, nullable=False),
    Column("identity", Text, nullable=False),
    Column("simulated", Boolean, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("leased_until_us", BigInteger, nullable=False),
    Column("cause", Text),
    Column("result", JSON(none_as_null=True)),
    Index("studies_by_status", "status", "kind", "uploaded_us"),
)

# Apart from `studies`, since SQLite rewrites a whole row at each renewal of a lease.
study_files = Table(
    "study_files",
    metadata,
    Column("study_id", ForeignKey("studies.id"), primary_key=True),
    Column("picture", LargeBinary),
    Column("content", LargeBinary, nullable=False),
)

assessments = Table(
    "assessments",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("patient_id", ForeignKey("patients.id"), nullable=False),
    Column("kind", Text, nullable=False),
    Column("time_us", BigInteger, nullable=False),
    Column("verdict", Text, nullable=False),
    Column("probability", Float),
    Column("summary", Text, nullable=False),
    Column("study_id", ForeignKey("studies.id"), index=True),
    Column("needs_review", Boolean, nullable=False),
    Column("review", JSON(none_as_null=True)),
    Column("details", JSON, nullable=False),
    Index("assessments_by_patient", "patient_id", "id"),
)
