"""Setting up who is told of alerts, and seeing what was sent."""

from datetime import datetime
from http import HTTPStatus
from typing import Annotated

import msgspec
from fastapi import APIRouter
from pydantic import BaseModel, Field

from heartward_cloud.api.access import Admin, Cloud, Staff
from heartward_cloud.api.fields import (
    DEFAULT_PAGE_SIZE,
    TIME_AND_ID,
    Body,
    Cursor,
    Limit,
    Line,
    Page,
    PathId,
    at,
    cut_page,
    read_cursor,
)
from heartward_cloud.api.routes.users import Name, Wards
from heartward_cloud.errors import InvalidError
from heartward_cloud.notify import chains, contacts, deliveries
from heartward_cloud.notify.contacts import Contact, ContactKind
from heartward_cloud.notify.deliveries import Status
from heartward_shared.alerts import Priority

router = APIRouter(tags=["notifications"])
# A shift: anything later is no escalation.
MAX_AFTER_S = 12 * 3600
MAX_STEPS = 10
MAX_USERS_PER_STEP = 100
MAX_CHAINS = 600


class NewContact(Body):
    """A webhook, a mailbox, or a service that expects a heartbeat."""

    kind: ContactKind
    target: str = Field(
        max_length=2000, description="A URL or a mail address.", examples=["https://pager.example/in"]
    )
    wards: Wards = None
    lowest_priority: Priority = Priority.MEDIUM
    with_names: bool = Field(False, description="Send patients' names and record numbers.")


class ContactView(NewContact):
    """A contact. Of a URL only the host is shown, since the rest may be a key."""

    id: str


class AddedContact(ContactView):
    """A new contact, with the secret that signs its requests, shown only here."""

    secret: str | None


class DeliveryView(BaseModel):
    """One message to one recipient."""

    id: str
    recipient: str = Field(examples=["contact:0c1f5e7a9b3d2468", "user:a.okafor"])
    alert_id: str
    title: str
    queued_at: datetime
    status: Status
    attempts: int
    cause: str | None = Field(description="Why the last attempt failed.")


class Step(Body):
    """Whom to call once an alert has gone unacknowledged this long."""

    after_s: float = Field(ge=0, le=MAX_AFTER_S, examples=[60])
    users: Annotated[list[Name], Field(min_length=1, max_length=MAX_USERS_PER_STEP)] | None = Field(
        None, description="Null calls all the ward's doctors and nurses."
    )


class Chain(Body):
    """The steps for one priority."""

    ward: Line | None = Field(None, description="Null applies wherever no other chain does.")
    priority: Priority
    steps: list[Step] = Field(min_length=1, max_length=MAX_STEPS)


class Escalation(Body):
    """Every chain. Without a general one for high alerts, they go to all the ward's staff after 60 s."""

    chains: list[Chain] = Field(max_length=MAX_CHAINS)


def _view(contact: Contact) -> ContactView:
    fields = {name: getattr(contact, name) for name in ContactView.model_fields}
    return ContactView.model_validate(fields | {"target": contact.shown_target})


@router.get("/contacts")
def list_contacts(services: Cloud, _admin: Admin) -> Page[ContactView]:
    """List the contacts."""
    with services.database.read() as connection:
        return Page(items=list(map(_view, contacts.search(connection))), next=None)


@router.post("/contacts", status_code=HTTPStatus.CREATED)
def add_contact(services: Cloud, _admin: Admin, body: NewContact) -> AddedContact:
    """Add a contact."""
    if body.kind is ContactKind.MAIL and services.settings.smtp_url is None:
        raise InvalidError("no mail server is set in HEARTWARD_SMTP_URL")
    with services.database.write() as connection:
        contact = contacts.add(connection, **dict(body))
    return AddedContact(**dict(_view(contact)), secret=contact.secret)


@router.delete("/contacts/{contact_id}", status_code=HTTPStatus.NO_CONTENT)
def remove_contact(services: Cloud, _admin: Admin, contact_id: PathId) -> None:
    """Remove a contact, and give up what is queued for it."""
    with services.database.write() as connection:
        contacts.remove(connection, contact_id)


@router.get("/deliveries")
def list_deliveries(
    services: Cloud,
    _admin: Admin,
    status: Status | None = None,
    limit: Limit = DEFAULT_PAGE_SIZE,
    cursor: Cursor = None,
) -> Page[DeliveryView]:
    """List the last 14 days' webhooks and mail, newest first."""
    with services.database.read() as connection:
        rows = deliveries.search(
            connection, status=status, before=read_cursor(cursor, TIME_AND_ID), limit=limit + 1
        )
    found, following = cut_page(rows, limit, lambda each: (each.queued_us, each.id))
    views = [DeliveryView(**msgspec.to_builtins(each), queued_at=at(each.queued_us)) for each in found]
    return Page(items=views, next=following)


@router.get("/escalation")
def read_escalation(services: Cloud, _user: Staff) -> Escalation:
    """Read the chains in force."""
    with services.database.read() as connection:
        return Escalation(chains=msgspec.to_builtins(chains.read(connection)))


@router.put("/escalation")
def set_escalation(services: Cloud, admin: Admin, body: Escalation) -> Escalation:
    """Replace all the chains."""
    with services.database.write() as connection:
        chains.replace(connection, msgspec.convert(body.chains, list[chains.Chain], from_attributes=True))
    return read_escalation(services, admin)
