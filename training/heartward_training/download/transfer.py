"""Fetching one file over HTTP: resumed, retried, checked, and under its own name only once it is whole."""

import hashlib
from pathlib import Path
from threading import Event

import httpx

from heartward_shared.errors import HeartwardError

_ATTEMPTS = 4
_FIRST_WAIT_S = 0.25
_TIMEOUT_S = 60
# Several times the largest file in the catalogue.
MAX_FILE_BYTES = 2 << 30
_PASSING_STATUSES = {408, 429, 500, 502, 503, 504}


class DownloadError(HeartwardError):
    """A database could not be fetched. What has arrived is kept for the next try."""


class NotPublishedError(DownloadError):
    """The server has no such file."""


class _PassingError(Exception):
    """A fault that another attempt may not meet."""


class Transfers:
    """One pool of connections. With a `mirror`, `https://host/path` is fetched from `mirror/host/path`."""

    def __init__(self, mirror: str | None) -> None:
        self._mirror = mirror
        self._stopped = Event()
        # A range counts bytes as stored, so nothing may be compressed on the way.
        headers = {"Accept-Encoding": "identity"}
        self._client = httpx.Client(follow_redirects=True, timeout=_TIMEOUT_S, headers=headers)

    def close(self) -> None:
        """Break off what is under way."""
        self._stopped.set()
        self._client.close()

    def fetch(self, url: str, path: Path, sha256: str | None = None) -> None:
        """Save `url` as `path`, unless that is already there and passes the checksum."""
        if path.is_file() and (sha256 is None or _sha256_of(path) == sha256):
            return
        if self._mirror:
            url = f"{self._mirror.rstrip('/')}/{url.removeprefix('https://')}"
        path.parent.mkdir(parents=True, exist_ok=True)
        part = path.with_name(f"{path.name}.part")
        for attempt in range(_ATTEMPTS):
            # Two versions of a file could be joined unnoticed, if neither it nor its members had a checksum.
            if sha256 is None and path.suffix != ".zip":
                part.unlink(missing_ok=True)
            try:
                self._continue(url, part, sha256)
            except (httpx.HTTPError, httpx.InvalidURL, _PassingError) as error:
                if attempt == _ATTEMPTS - 1 or self._stopped.wait(_FIRST_WAIT_S * 2**attempt):
                    raise DownloadError(
                        f"cannot fetch {url}: {str(error) or type(error).__name__}"
                    ) from error
            else:
                part.replace(path)
                return

    def _continue(self, url: str, part: Path, sha256: str | None) -> None:
        held = part.stat().st_size if part.exists() else 0
        with self._client.stream("GET", url, headers={"Range": f"bytes={held}-"} if held else {}) as response:
            answer = f"the server answered {response.status_code} {response.reason_phrase}"
            if response.status_code == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE:
                part.unlink(missing_ok=True)
                raise _PassingError(answer)
            if response.status_code in _PASSING_STATUSES:
                raise _PassingError(answer)
            if not response.is_success:
                failure = (
                    NotPublishedError if response.status_code == httpx.codes.NOT_FOUND else DownloadError
                )
                raise failure(f"cannot fetch {url}: {answer}")
            with part.open("ab" if response.status_code == httpx.codes.PARTIAL_CONTENT else "wb") as file:
                for block in response.iter_bytes():
                    file.write(block)
                    if file.tell() > MAX_FILE_BYTES:
                        raise DownloadError(f"{url} is larger than the limit of {MAX_FILE_BYTES >> 30} GB")
        if sha256 and _sha256_of(part) != sha256:
            part.unlink()
            raise _PassingError("it does not match the publisher's checksum")


def _sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
