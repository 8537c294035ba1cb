"""Looking tokens up. Redis remembers what SQL last said of each, so alerts can be answered without SQL."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import Connection

from heartward_cloud.buffer.client import REDIS_OUTAGE
from heartward_cloud.services import Services
from heartward_cloud.store import users
from heartward_cloud.store.database import SQL_OUTAGE
from heartward_cloud.store.users import Bearer, TokenKind
from heartward_shared.clock import DAY_US, US_PER_S

# A long shift.
SESSION_US = 14 * 3600 * US_PER_S
# A wall screen signs out only after this long switched off.
SCREEN_IDLE_US = 30 * DAY_US


def find_bearer(services: Services, digest: str) -> Bearer | None:
    """Give the holder of a token that works just now."""
    now_us = services.clock()
    try:
        bearer = _look_up(services, digest)
    except SQL_OUTAGE:
        if (bearer := services.buffer.bearers.get(digest)) is None:
            raise
    if bearer is None or (expires_us := bearer.token.expires_us) is None:
        return bearer
    if expires_us <= now_us:
        return None
    if bearer.token.kind is TokenKind.SCREEN and expires_us < now_us + SCREEN_IDLE_US - DAY_US:
        with suppress(*SQL_OUTAGE), services.database.write() as connection:
            users.extend_token(connection, digest, now_us + SCREEN_IDLE_US)
    return bearer


def _look_up(services: Services, digest: str) -> Bearer | None:
    with services.database.read() as connection:
        bearer = users.find_bearer(connection, digest)
    with suppress(*REDIS_OUTAGE):
        if bearer is None:
            services.buffer.bearers.remove([digest])
        else:
            services.buffer.bearers.put({digest: bearer})
    return bearer


@contextmanager
def changing_access(services: Services, name: str) -> Iterator[Connection]:
    """A transaction on a user or their tokens, after which Redis remembers nothing that it withdrew."""
    with services.database.write() as connection:
        yield connection
    with suppress(*REDIS_OUTAGE):
        remembered = services.buffer.bearers
        digests = [digest for digest, bearer in remembered.all().items() if bearer.user.name == name]
        remembered.remove(digests)
        with suppress(*SQL_OUTAGE):
            for digest in digests:
                _look_up(services, digest)
