import pytest
from sqlalchemy import select
from typer.testing import CliRunner

from heartward.commands.admin import app
from heartward_cloud.store.database import stored_tables


@pytest.fixture
def environment_of():
    """The variables that point a command at a cloud's stores."""

    def variables(settings, **more):
        values = {name: getattr(settings, name) for name in ("database_url", "redis_url", "trust_dir")} | more
        return {f"HEARTWARD_{name.upper()}": str(value) for name, value in values.items()}

    return variables


@pytest.fixture
def admin(environment_of):
    """Runs `heartward admin` on the site that has these settings."""

    def run(settings, *arguments, stdin=None):
        command, environment = ["admin", *map(str, arguments)], environment_of(settings)
        return CliRunner().invoke(app, command, stdin, environment, catch_exceptions=False)

    return run


@pytest.fixture
def rows_of():
    """Every row of a database, by table."""

    def read(database):
        with database.read() as connection:
            return {
                table.name: connection.execute(select(table).order_by(*table.primary_key)).all()
                for table in stored_tables(connection)
            }

    return read
