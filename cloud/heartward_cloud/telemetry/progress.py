"""Whether a process's loop is turning, and whether it gets its job done."""

from heartward_shared.clock import US_PER_S, Clock

# Ten heartbeats, and the longest that an urgent alert may take.
STALLED_AFTER_US = 10 * US_PER_S


class Progress:
    """A process that waits out an outage is live, since a restart would not help, but it is not ready."""

    def __init__(self, clock: Clock, hung_after_s: float) -> None:
        self._clock = clock
        self._hung_after_us = hung_after_s * US_PER_S
        self._worked_us: int | None = None
        self.turned_us: int | None = None

    def worked(self) -> None:
        """Note a step that succeeded."""
        self._worked_us = self.turned_us = self._clock()

    def waited(self) -> None:
        """Note a step that an outage cut short."""
        self.turned_us = self._clock()

    def is_live(self) -> bool:
        """Whether the loop has started and has not hung."""
        return self.turned_us is not None and self._clock() - self.turned_us < self._hung_after_us

    def is_ready(self) -> bool:
        """Whether a step has succeeded lately."""
        return self._worked_us is not None and self._clock() - self._worked_us < STALLED_AFTER_US
