"""Checking passwords, at a rate that makes guessing hopeless."""

from math import ceil

from sqlalchemy import Connection, delete, insert, select

from heartward_cloud.services import Services
from heartward_cloud.store import counters, users
from heartward_cloud.store.schema import sign_in_attempts as attempts
from heartward_shared.clock import US_PER_S
from heartward_shared.errors import HeartwardError

WINDOW_US = 300 * US_PER_S
# Failures allowed in the window. One machine can lock a name out only for itself, and a ward's
# screens may all share a proxy's address.
MAX_FOR_NAME_AT_ADDRESS = 5
MAX_FOR_NAME = 25
MAX_AT_ADDRESS = 100


class ThrottledError(HeartwardError):
    """Too many wrong passwords have been tried."""

    def __init__(self, wait_s: int) -> None:
        super().__init__(f"too many failed attempts: try again in {wait_s} s")
        self.wait_s = wait_s


def check_password(services: Services, name: str, password: str, address: str) -> bool:
    """Check a password. An attempt counts as failed until it has passed, so parallel ones gain nothing."""
    now_us = services.clock()
    # What is typed as a name is sometimes a password.
    name_digest = users.digest_of(name)
    with services.database.read() as connection:
        _refuse_if_throttled(connection, now_us, name_digest, address)
        stored = users.password_hash(connection, name)
    with services.database.write() as connection:
        counters.add(connection, "sign_in_attempts")
        connection.execute(delete(attempts).where(attempts.c.time_us <= now_us - WINDOW_US))
        _refuse_if_throttled(connection, now_us, name_digest, address)
        connection.execute(insert(attempts).values(name_digest=name_digest, address=address, time_us=now_us))
    if not users.password_matches(stored, password):
        return False
    with services.database.write() as connection:
        connection.execute(
            delete(attempts).where(attempts.c.name_digest == name_digest, attempts.c.address == address)
        )
    return True


def _refuse_if_throttled(connection: Connection, now_us: int, name_digest: str, address: str) -> None:
    column = attempts.c
    same_name, same_address = column.name_digest == name_digest, column.address == address
    recent = select(column.time_us).where(column.time_us > now_us - WINDOW_US).order_by(column.time_us.desc())
    for which, most in (
        (same_name & same_address, MAX_FOR_NAME_AT_ADDRESS),
        (same_name, MAX_FOR_NAME),
        (same_address, MAX_AT_ADDRESS),
    ):
        if (oldest_us := connection.scalar(recent.where(which).offset(most - 1).limit(1))) is not None:
            raise ThrottledError(ceil((oldest_us + WINDOW_US - now_us) / US_PER_S))
