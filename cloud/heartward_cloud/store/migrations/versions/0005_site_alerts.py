"""An index of the alerts that are about no patient, which every ward's list includes."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    """Create it."""
    which = sa.text("subject LIKE '%:%'")
    op.create_index("site_alerts", "alerts", ["raised_us", "id"], postgresql_where=which, sqlite_where=which)
