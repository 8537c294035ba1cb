"""Gaps say whether they hold ECG, and the alerts about no patient, which every ward lists, get an index."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    """Add them."""
    op.add_column("gaps", sa.Column("has_ecg", sa.Boolean(), nullable=False, server_default=sa.true()))
    which = sa.text("subject LIKE '%:%'")
    op.create_index("site_alerts", "alerts", ["raised_us", "id"], postgresql_where=which, sqlite_where=which)
