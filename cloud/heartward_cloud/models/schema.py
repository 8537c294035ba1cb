"""The tables of models. Times are microseconds since the Unix epoch. A change here needs a migration."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Float, ForeignKey, LargeBinary, Table, Text

from heartward_cloud.store.schema import Serial, metadata

versions = Table(
    "model_versions",
    metadata,
    Column("model", Text, primary_key=True),
    Column("version", Text, primary_key=True),
    Column("added_us", BigInteger, nullable=False),
    Column("added_by", Text, nullable=False),
    Column("cost_ratio", Float, nullable=False),
    Column("card", Text),
    Column("content", LargeBinary, nullable=False),
)

# `history` lists the promoted versions, oldest first. The last one serves; with none, the installed one does.
promotions = Table(
    "model_promotions",
    metadata,
    Column("model", Text, primary_key=True),
    Column("history", JSON, nullable=False),
)

uses = Table(
    "model_uses",
    metadata,
    Column("model", Text, primary_key=True),
    Column("role", Text, primary_key=True),
    Column("worker_index", BigInteger, primary_key=True, autoincrement=False),
    Column("version", Text, nullable=False),
    Column("problem", Text),
)

shadows = Table(
    "shadows",
    metadata,
    Column("model", Text, primary_key=True),
    Column("id", Text, nullable=False),
    Column("candidate", Text, nullable=False),
    Column("baseline", Text),
    Column("started_us", BigInteger, nullable=False),
    Column("running", Boolean, nullable=False),
    Column("problem", Text),
)

marks = Table(
    "shadow_marks",
    metadata,
    Column("model", Text, primary_key=True),
    Column("patient_id", ForeignKey("patients.id"), primary_key=True),
    Column("until_us", BigInteger, nullable=False),
    Column("signal_s", Float, nullable=False),
    Column("compared", BigInteger, nullable=False),
    Column("differing", BigInteger, nullable=False),
)

disagreements = Table(
    "disagreements",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("model", Text, nullable=False),
    Column("patient_id", ForeignKey("patients.id"), nullable=False, index=True),
    Column("start_us", BigInteger, nullable=False),
    Column("end_us", BigInteger, nullable=False),
    Column("subject", Text, nullable=False),
    Column("serving", Text, nullable=False),
    Column("candidate", Text, nullable=False),
    Column("study_id", Text),
)
