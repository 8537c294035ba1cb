"""Makes a PostgreSQL that is frozen or cut off a quick error, like one that is stopped."""

import select
import time
from typing import Any

import psycopg
from psycopg.errors import ConnectionTimeout
from sqlalchemy import Dialect, Engine, event, exc

# After a connection has timed out, others fail at once for this long, so one request waits once at most.
RESTING_S = 5.0


def _answers(connection: psycopg.Connection, timeout_s: float) -> bool:
    """SQLAlchemy's own ping has no timeout, and a frozen server's kernel still acknowledges packets."""
    link, readable = connection.pgconn, select.poll()
    try:
        readable.register(link.socket, select.POLLIN)
        link.send_query(b"")
        while True:
            while link.is_busy():
                if not readable.poll(timeout_s * 1000):
                    return False
                link.consume_input()
            if link.get_result() is None:
                return not connection.closed
    except psycopg.OperationalError:
        return False


def fail_fast(engine: Engine, timeout_s: float) -> None:
    """Check each connection as it is lent, and remember a server that does not answer."""
    resting_until_s = 0.0

    @event.listens_for(engine, "checkout")
    def check(connection: psycopg.Connection, _record: object, _proxy: object) -> None:
        if not _answers(connection, timeout_s):
            raise exc.InvalidatePoolError("the database does not answer")

    @event.listens_for(engine, "do_connect")
    def connect(dialect: Dialect, _record: object, arguments: Any, options: Any) -> Any:
        nonlocal resting_until_s
        if time.monotonic() < resting_until_s:
            raise ConnectionTimeout("the database did not answer a moment ago")
        try:
            return dialect.connect(*arguments, **options)
        except ConnectionTimeout:
            resting_until_s = time.monotonic() + RESTING_S
            raise
