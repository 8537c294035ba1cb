"""The logs of long-running commands: lines of text for people, or of JSON for a collector."""

import logging
import os
import sys
import threading
from collections.abc import Sequence
from itertools import takewhile

from pythonjsonlogger.json import JsonFormatter

from heartward_shared.errors import HeartwardError

FORMAT_VARIABLE, LEVEL_VARIABLE = "HEARTWARD_LOG_FORMAT", "HEARTWARD_LOG_LEVEL"
# httpx logs each address, and a webhook's often holds its key.
_CHATTY = ("httpx", "bumble")


def _choice(variable: str, choices: Sequence[str]) -> str:
    """The first choice is the default."""
    chosen = os.environ.get(variable, "").lower() or choices[0]
    if chosen not in choices:
        raise HeartwardError(f"bad settings: {variable} must be one of {', '.join(choices)}")
    return chosen


def log_to_stderr() -> None:
    """Set up logging from the environment."""
    handler = logging.StreamHandler()
    level = _choice(LEVEL_VARIABLE, ("info", "warning", "error"))
    if _choice(FORMAT_VARIABLE, ("text", "json")) == "json":
        handler.setFormatter(
            JsonFormatter(
                ["levelname", "name", "message"],
                rename_fields={"levelname": "level", "name": "logger", "exc_info": "exception"},
                static_fields={"service": " ".join(takewhile(str.isalpha, sys.argv[1:]))},
                timestamp="time",
            )
        )
        _log_crashes()
    logging.basicConfig(
        level=level.upper(), format="%(asctime)s %(levelname)s %(message)s", handlers=[handler]
    )
    for name in _CHATTY:
        logging.getLogger(name).setLevel(logging.WARNING)


def _log_crashes() -> None:
    """Make a traceback one record, where Python would print loose lines."""
    logging.captureWarnings(True)
    sys.excepthook = lambda _, error, __: logging.critical("the process has crashed", exc_info=error)
    threading.excepthook = lambda hook: logging.critical("a thread has crashed", exc_info=hook.exc_value)
