"""Everyone who can be told of an alert, and who should be."""

from typing import Self

from msgspec import Struct
from sqlalchemy import Connection

from heartward_cloud.alerts.board import needs_attention
from heartward_cloud.alerts.episodes import revised
from heartward_cloud.notify import chains, contacts
from heartward_cloud.notify.chains import Chain
from heartward_cloud.notify.contacts import Contact, ContactKind
from heartward_cloud.store import users
from heartward_cloud.store.alerts import Alert, Change
from heartward_cloud.store.users import Role, User
from heartward_shared.alerts import Priority
from heartward_shared.clock import US_PER_S

RANK = {Priority.HIGH: 0, Priority.MEDIUM: 1, Priority.LOW: 2}


def recipient_of(addressee: Contact | User) -> str:
    """Name a queue. This is also the subject of the alert that its failure raises."""
    return f"contact:{addressee.id}" if isinstance(addressee, Contact) else f"user:{addressee.name}"


class Audience(Struct, frozen=True):
    """A copy of the contacts, staff and chains that needs no SQL."""

    contacts: list[Contact]
    staff: list[User]
    chains: list[Chain]

    @classmethod
    def read(cls, connection: Connection) -> Self:
        """Take the copy."""
        staff = [
            user
            for user in users.search(connection)
            if user.role is not Role.PATIENT and not user.disabled_us
        ]
        return cls(contacts.search(connection), staff, chains.read(connection))

    def recipients(self) -> dict[str, Contact]:
        """Every contact, and each user's mailbox as one, by the name of its queue."""
        mailboxes = {
            recipient_of(user): Contact(id=user.name, kind=ContactKind.MAIL, target=user.email)
            for user in self.staff
            if user.email
        }
        return mailboxes | {recipient_of(contact): contact for contact in self.contacts}

    def to_tell(self, alert: Alert, ward: str | None) -> list[str]:
        """Choose the queues for one change. A webhook gets them all, a mailbox only calls for help."""
        calls = alert.change in (Change.RAISED, Change.WORSENED) and alert.acknowledged_us is None
        told = [
            recipient_of(contact)
            for contact in self.contacts
            if (contact.kind is ContactKind.WEBHOOK or (contact.kind is ContactKind.MAIL and calls))
            and RANK[alert.priority] <= RANK[contact.lowest_priority]
            and (alert.patient_id is None or contact.covers(ward))
        ]
        if alert.change is Change.ESCALATED:
            told += [
                recipient_of(user) for user in self.staff if user.email and user.name in alert.escalated_to
            ]
        return [recipient for recipient in told if recipient != alert.subject]

    def escalate(self, alert: Alert, ward: str | None, now_us: int) -> list[Alert]:
        """Take an unanswered alert one step up its chain, if that is due."""
        steps = chains.steps_for(self.chains, ward, alert.priority)
        if (
            alert.acknowledged_us is not None
            or not needs_attention(alert)
            or alert.escalation_step >= len(steps)
        ):
            return []
        if alert.waiting_us is None:
            return [revised(alert, waiting_us=now_us)]
        step = steps[alert.escalation_step]
        if now_us < alert.waiting_us + step.after_s * US_PER_S:
            return []
        # A step whose people have all left must not call nobody.
        called = [user.name for user in self.staff if user.name in (step.users or ())] or [
            user.name
            for user in self.staff
            if alert.patient_id is None
            or (user.role is not Role.ADMIN and (user.wards is None or ward in user.wards))
        ]
        return [
            revised(
                alert,
                change=Change.ESCALATED,
                escalation_step=alert.escalation_step + 1,
                escalated_to=tuple(called),
            )
        ]
