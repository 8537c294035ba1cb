"""Secrets that are made on first use, by whichever process comes first."""

import fcntl
from collections.abc import Callable
from pathlib import Path

from heartward_shared.broker import new_password
from heartward_shared.errors import HeartwardError
from heartward_shared.private_files import update_private


def revise_secret(path: Path, revise: Callable[[str | None], str]) -> str:
    """Replace a private file's text, or None if it has none yet, with what `revise` makes of it."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with path.with_name(".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            text = revise(path.read_text() if path.exists() else None)
            update_private(path, text.encode())
    except OSError as error:
        raise HeartwardError(f"cannot keep {path}: {error.strerror}") from error
    except ValueError as error:
        raise HeartwardError(f"{path} is damaged; restore it from a backup: {error}") from error
    return text


def password_in(path: Path) -> str:
    """The password that a file holds, made at random if it holds none."""
    return revise_secret(path, lambda text: text if text and text.strip() else new_password()).strip()
