"""The three answers of stage 1."""

from enum import StrEnum, auto


class Outcome(StrEnum):
    """What a model or a verdict concludes."""

    NORMAL = auto()
    UNCERTAIN = auto()
    ABNORMAL = auto()
