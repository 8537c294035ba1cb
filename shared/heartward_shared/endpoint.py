"""Where an MQTT broker is, how to sign in to it, and how its certificate is verified."""

import ssl
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self
from urllib.parse import unquote, urlsplit

from heartward_shared.errors import HeartwardError
from heartward_shared.ports import is_loopback

DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A broker, and how to sign in. Without `authority`, a PEM, TLS trusts the system's authorities."""

    host: str
    port: int
    tls: bool
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    authority: str | None = field(default=None, repr=False)

    @classmethod
    def from_url(
        cls,
        url: str,
        *,
        username: str | None = None,
        password: str | None = None,
        authority: str | None = None,
    ) -> Self:
        """Read `mqtts://host:port` or `mqtt://host:port`, which may hold a user and password."""
        expected = "a broker's address looks like mqtts://host:8883"
        try:
            parts = urlsplit(url)
            port = parts.port
        except ValueError as error:
            raise HeartwardError(f"{expected}, with a port from 1 to 65535") from error
        if parts.scheme not in DEFAULT_PORTS or not parts.hostname:
            raise HeartwardError(f"{expected}, not {url.rpartition('@')[2]!r}")
        if authority is not None:
            tls_context(authority)
        return cls(
            parts.hostname,
            port or DEFAULT_PORTS[parts.scheme],
            parts.scheme == "mqtts",
            username or (parts.username and unquote(parts.username)),
            password or (parts.password and unquote(parts.password)),
            authority,
        )

    def require_privacy(self) -> Self:
        """Refuse to send a password and patients' data across a network in the clear."""
        if not self.tls and not is_loopback(self.host):
            raise HeartwardError(f"{self} is beyond this machine, so its address must start with mqtts://")
        return self

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'mqtts' if self.tls else 'mqtt'}://{host}:{self.port}"


class _TidySocket(ssl.SSLSocket):
    """Closes after a failed handshake, which paho leaves to the garbage collector."""

    def do_handshake(self, block: bool = False) -> None:
        try:
            super().do_handshake(block)
        except OSError:
            self.close()
            raise


@lru_cache(maxsize=16)
def tls_context(authority: str | None) -> ssl.SSLContext:
    """A context that verifies the server's chain and name."""
    try:
        context = ssl.create_default_context(cadata=authority)
    except (ssl.SSLError, TypeError, ValueError) as error:
        raise HeartwardError(f"the certificate authority is not a PEM certificate: {error}") from error
    context.sslsocket_class = _TidySocket
    return context
