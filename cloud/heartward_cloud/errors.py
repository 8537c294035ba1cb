"""Why the cloud refuses a request."""

from heartward_shared.errors import HeartwardError


class NotFoundError(HeartwardError):
    """The thing named does not exist."""


class ConflictError(HeartwardError):
    """The request contradicts what is already on record."""


class InvalidError(HeartwardError):
    """The request makes no sense as it stands."""
