"""Mosquitto as a child process: its passwords, access rules and configuration."""

import base64
import hashlib
import logging
import os
import pwd
import re
import secrets
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from heartward_shared.errors import HeartwardError
from heartward_shared.messages import MAX_MESSAGE_BYTES, Lane
from heartward_shared.ports import free_port, is_listening
from heartward_shared.private_files import update_private
from heartward_shared.topics import BEACON, ROOT, Channel, device_topic, gateway_topic

logger = logging.getLogger(__name__)

# The cloud's services on the cloud broker, and a gateway on its ward broker. No identifier can equal it.
OWNER_USER = "@heartward"
# Mosquitto's own choices. They are enough because passwords here are random, not chosen by people.
HASH_ITERATIONS = 101
SALT_BYTES = 12
# Above the message limit, so that a somewhat oversized message is counted; a larger one disconnects.
MAX_PACKET_BYTES = 2 * MAX_MESSAGE_BYTES
# What may wait for one slow subscriber. Beyond it the broker drops messages, and senders repeat them.
MAX_QUEUED_BYTES = 256 * 2**20
MAX_QUEUED_MESSAGES = 100_000
START_TIMEOUT_S = 30.0
STOP_TIMEOUT_S = 5.0
_POLL_S = 0.02
_CONFIG_NAME = "mosquitto.conf"
_PASSWORD_LINE = re.compile(r"[@A-Za-z0-9._-]+:\$7\$\d{1,5}\$[A-Za-z0-9+/]{16}\$[A-Za-z0-9+/]{86}==")


def _access_rules(writes: Sequence[str], reads: Sequence[str]) -> str:
    lines = [f"pattern write {topic}" for topic in writes] + [f"pattern read {topic}" for topic in reads]
    return "\n".join([*lines, f"user {OWNER_USER}", f"topic readwrite {ROOT}/#", ""])


# Mosquitto puts the user's name for %u, so each sender has its own topics and no others.
CLOUD_ACCESS = _access_rules(
    [gateway_topic("%u", channel) for channel in (Lane.LIVE, Lane.BACKLOG, Channel.REPORT)],
    [gateway_topic("%u", channel) for channel in (Channel.RECEIPTS, Channel.ROSTER)],
)
WARD_ACCESS = _access_rules(
    [device_topic("%u", channel) for channel in (Lane.LIVE, Lane.BACKLOG, Channel.HELLO, Channel.JSON)],
    [device_topic("%u", Channel.RECEIPTS), device_topic("%u", Channel.REPLY), BEACON],
)


def new_password() -> str:
    """A random password that is safe in a URL and on a command line."""
    return secrets.token_hex(24)


def hash_password(password: str) -> str:
    """Hash a password as `mosquitto_passwd` does, with salted PBKDF2-SHA512."""
    salt = secrets.token_bytes(SALT_BYTES)
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, HASH_ITERATIONS)
    return f"$7${HASH_ITERATIONS}${base64.b64encode(salt).decode()}${base64.b64encode(digest).decode()}"


@dataclass(frozen=True, slots=True)
class Listener:
    """An address to serve, with TLS if it is given PEM files."""

    host: str
    port: int
    certificate_file: Path | None = None
    key_file: Path | None = None


def stop_orphan(folder: Path) -> None:
    """End the broker that a killed supervisor of this folder left holding its ports."""
    arguments = ["-c", str(folder.resolve() / _CONFIG_NAME)]
    for process in psutil.process_iter(["cmdline"]):
        if (process.info["cmdline"] or [])[1:] == arguments:
            with suppress(psutil.Error):
                process.kill()
                deadline_s = time.monotonic() + STOP_TIMEOUT_S
                while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline_s:
                    time.sleep(_POLL_S)


class Broker:
    """A supervised Mosquitto, whose files, with `mosquitto.pid`, are kept in `folder`."""

    def __init__(self, program: Path | str, folder: Path, listeners: Sequence[Listener], access: str) -> None:
        self._program = program
        self._listeners = listeners
        self._access = access
        folder = folder.resolve()
        self._config_file = folder / _CONFIG_NAME
        self._password_file = folder / "passwords"
        self._access_file = folder / "access"
        self._pid_file = folder / "mosquitto.pid"
        self._process: subprocess.Popen[bytes] | None = None

    def set_users(self, password_hashes: Mapping[str, str]) -> None:
        """Admit exactly these users. One who is removed, or has a new password, is disconnected."""
        lines = []
        for user, password_hash in sorted(password_hashes.items()):
            line = f"{user}:{password_hash}"
            if _PASSWORD_LINE.fullmatch(line):
                lines.append(f"{line}\n")
            else:
                # One bad line would make Mosquitto refuse the file, and so everybody.
                logger.error("%r cannot sign in: its password hash is not in Mosquitto's form", user)
        if update_private(self._password_file, "".join(lines).encode()):
            self.reload()

    def reload(self) -> None:
        """Have the broker read its passwords and certificates again."""
        if self._process is not None:
            self._process.send_signal(signal.SIGHUP)

    def start(self) -> None:
        """Start the broker, after `set_users`, and wait until it listens."""
        stop_orphan(self._config_file.parent)
        for listener in self._listeners:
            free_port(listener.port, listener.host)
        update_private(self._access_file, self._access.encode())
        update_private(self._config_file, self._config().encode())
        self._process = self._spawn()
        deadline_s = time.monotonic() + START_TIMEOUT_S
        while not all(is_listening(listener.port, listener.host) for listener in self._listeners):
            if self._process.poll() is not None or time.monotonic() > deadline_s:
                self.stop()
                raise HeartwardError(f"Mosquitto did not start from {self._config_file}; its log says why")
            time.sleep(_POLL_S)

    def keep_running(self) -> None:
        """Start the broker again if it has died. Call this about every second."""
        if self._process is not None and (status := self._process.poll()) is not None:
            logger.warning("Mosquitto ended with status %d; starting it again", status)
            self._process = self._spawn()

    def stop(self) -> None:
        """End the broker."""
        process, self._process = self._process, None
        if process is not None:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_TIMEOUT_S)
            process.kill()
            process.wait()
            self._pid_file.unlink(missing_ok=True)

    def _spawn(self) -> subprocess.Popen[bytes]:
        try:
            process = subprocess.Popen([self._program, "-c", self._config_file], stdin=subprocess.DEVNULL)
        except OSError as error:
            raise HeartwardError(f"cannot run {self._program}: {error.strerror}") from error
        try:
            update_private(self._pid_file, f"{process.pid}\n".encode())
        except OSError as error:
            logger.warning("Cannot write %s: %s", self._pid_file, error.strerror)
        return process

    def _config(self) -> str:
        lines = [
            "allow_anonymous false",
            f"password_file {self._password_file}",
            f"acl_file {self._access_file}",
            "persistence false",
            f"max_packet_size {MAX_PACKET_BYTES}",
            f"max_queued_bytes {MAX_QUEUED_BYTES}",
            f"max_queued_messages {MAX_QUEUED_MESSAGES}",
            "set_tcp_nodelay true",
            "connection_messages false",
            "log_dest stderr",
            "log_type error",
        ]
        if os.geteuid() == 0:
            # Otherwise it turns into the user `mosquitto`, who cannot read these files.
            lines.append(f"user {pwd.getpwuid(0).pw_name}")
        for listener in self._listeners:
            lines.append(f"listener {listener.port} {listener.host}")
            if listener.certificate_file is not None and listener.key_file is not None:
                lines.append(f"certfile {listener.certificate_file.resolve()}")
                lines.append(f"keyfile {listener.key_file.resolve()}")
        return "\n".join([*lines, ""])
