"""The webhooks and mailboxes that are told of alerts as they happen."""

import base64
import re
import secrets
from enum import StrEnum, auto

import httpx
from msgspec import Struct, structs
from sqlalchemy import Connection, delete, insert, select

from heartward_cloud.errors import ConflictError, InvalidError, NotFoundError
from heartward_cloud.store.database import as_record, new_id
from heartward_cloud.store.schema import contacts
from heartward_cloud.store.users import EMAIL_PATTERN
from heartward_shared.alerts import Priority
from heartward_shared.ports import is_loopback

SECRET_PREFIX = "whsec_"
# Several for each ward of a large hospital. Each has a queue of its own.
MAX_CONTACTS = 200


class ContactKind(StrEnum):
    """A `heartbeat` gets no alerts: it is called while all is well, so that its silence can be noticed."""

    WEBHOOK = auto()
    MAIL = auto()
    HEARTBEAT = auto()


class Contact(Struct, frozen=True, kw_only=True):
    """`target` is a URL or a mail address. `wards` of None means every ward."""

    id: str
    kind: ContactKind
    target: str
    secret: str | None = None
    wards: tuple[str, ...] | None = None
    lowest_priority: Priority = Priority.MEDIUM
    with_names: bool = False

    @property
    def shown_target(self) -> str:
        """The target without its path, query or password, any of which may be a key."""
        if self.kind is ContactKind.MAIL:
            return self.target
        url = httpx.URL(self.target)
        return f"{url.scheme}://{url.netloc.decode()}"

    def covers(self, ward: str | None) -> bool:
        """Whether it is told of a ward's alerts."""
        return self.kind is not ContactKind.HEARTBEAT and (self.wards is None or ward in self.wards)


def _check_url(target: str) -> None:
    try:
        url = httpx.URL(target)
        host = url.host
    except (httpx.InvalidURL, UnicodeError):
        raise InvalidError("target is not a URL") from None
    if not host or not (url.scheme == "https" or (url.scheme == "http" and is_loopback(host))):
        raise InvalidError("target must be an https:// URL, or an http:// one on this machine")


def add(connection: Connection, kind: ContactKind, target: str, **details: object) -> Contact:
    """Add a contact, with a new signing secret if it takes requests."""
    secret = None
    if kind is not ContactKind.MAIL:
        _check_url(target)
        secret = SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
    elif not re.fullmatch(EMAIL_PATTERN, target):
        raise InvalidError("target must be one plain address, such as ward7@example.org")
    if len(search(connection)) >= MAX_CONTACTS:
        raise ConflictError(f"there may be {MAX_CONTACTS} contacts at most")
    contact = structs.replace(Contact(id=new_id(), kind=kind, target=target, secret=secret), **details)
    connection.execute(insert(contacts).values(structs.asdict(contact)))
    return contact


def search(connection: Connection) -> list[Contact]:
    """List every contact."""
    query = select(contacts).order_by(contacts.c.kind, contacts.c.target, contacts.c.id)
    return [as_record(row, Contact) for row in connection.execute(query)]


def remove(connection: Connection, contact_id: str) -> None:
    """Remove a contact. What is still queued for it is given up."""
    if not connection.execute(delete(contacts).where(contacts.c.id == contact_id)).rowcount:
        raise NotFoundError(f"there is no contact {contact_id}")
