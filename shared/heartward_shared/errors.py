"""The root of Heartward's errors."""


class HeartwardError(Exception):
    """A failure whose message names the cause in words fit to show a user."""
