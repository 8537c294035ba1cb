"""The tables of models and their shadows."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    """Create them."""
    op.create_table(
        "model_versions",
        sa.Column("model", sa.Text(), primary_key=True),
        sa.Column("version", sa.Text(), primary_key=True),
        sa.Column("added_us", sa.BigInteger(), nullable=False),
        sa.Column("added_by", sa.Text(), nullable=False),
        sa.Column("cost_ratio", sa.Float(), nullable=False),
        sa.Column("card", sa.Text()),
        sa.Column("content", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "model_promotions",
        sa.Column("model", sa.Text(), primary_key=True),
        sa.Column("history", sa.JSON(), nullable=False),
    )
    op.create_table(
        "model_uses",
        sa.Column("model", sa.Text(), primary_key=True),
        sa.Column("role", sa.Text(), primary_key=True),
        sa.Column("worker_index", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("problem", sa.Text()),
    )
    op.create_table(
        "shadows",
        sa.Column("model", sa.Text(), primary_key=True),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("candidate", sa.Text(), nullable=False),
        sa.Column("baseline", sa.Text()),
        sa.Column("started_us", sa.BigInteger(), nullable=False),
        sa.Column("running", sa.Boolean(), nullable=False),
        sa.Column("problem", sa.Text()),
    )
    op.create_table(
        "shadow_marks",
        sa.Column("model", sa.Text(), primary_key=True),
        sa.Column("patient_id", sa.Text(), sa.ForeignKey("patients.id"), primary_key=True),
        sa.Column("until_us", sa.BigInteger(), nullable=False),
        sa.Column("signal_s", sa.Float(), nullable=False),
        sa.Column("compared", sa.BigInteger(), nullable=False),
        sa.Column("differing", sa.BigInteger(), nullable=False),
    )
    op.create_table(
        "disagreements",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("patient_id", sa.Text(), sa.ForeignKey("patients.id"), nullable=False, index=True),
        sa.Column("start_us", sa.BigInteger(), nullable=False),
        sa.Column("end_us", sa.BigInteger(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("serving", sa.Text(), nullable=False),
        sa.Column("candidate", sa.Text(), nullable=False),
        sa.Column("study_id", sa.Text()),
    )
