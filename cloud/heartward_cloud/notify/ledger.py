"""The notifier's dealings with SQL. They run on a thread of their own, so a slow database delays no alert."""

from collections.abc import Collection
from dataclasses import dataclass

from heartward_cloud.notify import deliveries
from heartward_cloud.notify.audience import Audience
from heartward_cloud.notify.deliveries import Delivery, Status
from heartward_cloud.notify.dispatcher import GIVE_UP_AFTER_US
from heartward_cloud.services import Services
from heartward_cloud.store import counters
from heartward_cloud.store.alerts import Alert
from heartward_cloud.worker import Every
from heartward_shared.clock import DAY_US, US_PER_S

# Long enough to look into last week's incident.
KEEP_US = 14 * DAY_US
# Far more than an alert takes to reach SQL.
RECORDING_LAG_US = 30 * US_PER_S
MARK_INTERVAL_S = 10.0
_CHECKED = "notify_checked_us"


@dataclass(frozen=True, slots=True)
class Exchange:
    """What SQL took and gave. `untold` are alerts whose events may have been lost with Redis."""

    saved: Collection[Delivery]
    left_pending: list[Delivery]
    untold: list[Alert]


class Ledger:
    """Remembers, in SQL too, up to when every alert is known to have been offered to its recipients."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._checked_us: int | None = None
        self._mark = Every(services.clock, MARK_INTERVAL_S)
        self.audience: Audience | None = None

    def exchange(self, unsaved: Collection[Delivery]) -> Exchange:
        """Renew `audience`, save deliveries, and find what is owed. Act on one before the next."""
        database, now_us = self._services.database, self._services.clock()
        with database.read() as connection:
            self.audience = Audience.read(connection)
            checked_us = self._checked_us or counters.read(connection, _CHECKED) or now_us
        if self._mark.due() or unsaved:
            with database.write() as connection:
                deliveries.save(connection, unsaved)
                deliveries.forget_before(connection, now_us - KEEP_US)
                counters.put(connection, _CHECKED, checked_us)
        with database.read() as connection:
            pending = [] if self._checked_us else deliveries.search(connection, status=Status.PENDING)[::-1]
            untold = deliveries.untold(
                connection, max(checked_us, now_us - GIVE_UP_AFTER_US) - RECORDING_LAG_US
            )
        self._checked_us = now_us
        return Exchange(unsaved, pending, untold[::-1])
