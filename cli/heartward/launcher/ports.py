"""Ports on the loopback address."""

import socket

from heartward_shared.errors import HeartwardError

LOOPBACK = "127.0.0.1"


def free_port(wanted: int = 0) -> int:
    """Return `wanted` if a server could listen on it now, or any free port for 0."""
    try:
        with socket.create_server((LOOPBACK, wanted)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise HeartwardError(f"cannot listen on port {wanted}: {error.strerror}") from error


def is_listening(port: int) -> bool:
    """Tell whether a server accepts connections on the port."""
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
