"""TCP ports of this machine."""

import ipaddress
import socket

from heartward_shared.errors import HeartwardError

LOOPBACK = "127.0.0.1"
_LOOPBACK_FOR_ANY = {"0.0.0.0": LOOPBACK, "::": "::1"}


def is_loopback(host: str) -> bool:
    """Whether traffic to this host stays on the machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def free_port(wanted: int = 0, host: str = LOOPBACK) -> int:
    """Return `wanted` if a server could listen on it now, or any free port for 0."""
    try:
        family, *_, address = socket.getaddrinfo(host, wanted, type=socket.SOCK_STREAM)[0]
        with socket.create_server(address, family=family) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise HeartwardError(f"cannot listen on port {wanted} of {host}: {error.strerror}") from error


def is_listening(port: int, host: str = LOOPBACK) -> bool:
    """Tell whether a server that was told to listen on `host` accepts connections."""
    try:
        socket.create_connection((_LOOPBACK_FOR_ANY.get(host, host), port), timeout=1).close()
    except OSError:
        return False
    return True
