"""Real Redis, Mosquitto and PostgreSQL servers on loopback, needing neither root nor Docker."""

import getpass
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from heartward.launcher.programs import find_program
from heartward_shared.ports import LOOPBACK, free_port, is_listening
from tests.support.waiting import wait_for


class Server:
    """A child process that a test can stop, kill and start again on the same port and files."""

    def __init__(self, command, folder, port, url, *, stop_signal=signal.SIGTERM, is_ready=None, user=None):
        self.port = port
        self.url = url
        self.log = folder / "server.log"
        self._command = command
        self._stop_signal = stop_signal
        self._is_ready = is_ready or (lambda: is_listening(port))
        self._user = user

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self._command, stdout=log, stderr=log, cwd=self.log.parent, user=self._user
            )
        wait_for(lambda: self.process.poll() is not None or self._is_ready(), self._command[0])
        assert self.process.poll() is None, self.log.read_text()

    def stop(self):
        self.process.send_signal(self._stop_signal)
        self.process.wait()

    def kill(self):
        """Kill the server and its children, as a power cut would."""
        family = psutil.Process(self.process.pid).children()
        self.process.kill()
        for child in family:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


@contextmanager
def _scratch_folder(parent=None):
    with tempfile.TemporaryDirectory(prefix="heartward-", dir=parent) as folder:
        yield Path(folder)


@contextmanager
def redis_server(*options, password=None):
    """Redis with a password and no persistence; `options` are added to its command line."""
    port, password = free_port(), password or secrets.token_hex()
    command = [find_program("redis-server"), "--bind", LOOPBACK, "--port", str(port), "--save", ""]
    command += ["--requirepass", password, *options]
    url = f"redis://:{password}@{LOOPBACK}:{port}/0"
    with _scratch_folder() as folder, Server(command, folder, port, url) as server:
        yield server


@contextmanager
def redis_cluster():
    """Three primaries that share the slots. Gives the servers, and the cluster's URL."""
    password = secrets.token_hex()
    with ExitStack() as stack:
        nodes = [
            stack.enter_context(
                redis_server(
                    "--cluster-enabled", "yes", "--cluster-port", str(free_port()), password=password
                )
            )
            for _ in range(3)
        ]
        cli = [find_program("redis-server").with_name("redis-cli"), "-a", password, "--no-auth-warning"]
        addresses = [f"{LOOPBACK}:{node.port}" for node in nodes]
        subprocess.run(
            [*cli, "--cluster", "create", *addresses, "--cluster-yes"], check=True, capture_output=True
        )
        for node in nodes:
            ask = [*cli, "-p", str(node.port), "cluster", "info"]
            wait_for(lambda ask=ask: b"cluster_state:ok" in subprocess.check_output(ask), "the cluster")
        yield nodes, nodes[0].url.replace("redis:", "redis+cluster:")


@contextmanager
def mosquitto_server(*config_lines):
    """Mosquitto, open to anyone on loopback unless `config_lines` are given."""
    port = free_port()
    lines = [f"user {getpass.getuser()}", f"listener {port} {LOOPBACK}"]
    with _scratch_folder() as folder:
        config = folder / "mosquitto.conf"
        config.write_text("\n".join([*lines, *(config_lines or ["allow_anonymous true"])]) + "\n")
        command = [find_program("mosquitto"), "-c", config]
        with Server(command, folder, port, f"mqtt://{LOOPBACK}:{port}") as server:
            yield server


@contextmanager
def postgres_server(parent_folder=None, *, durable=False):
    """PostgreSQL with a password; its `url` is SQLAlchemy's, for an empty database."""
    port, password = free_port(), secrets.token_hex()
    user = "nobody" if os.geteuid() == 0 else None
    initdb = find_program("initdb").resolve()
    with _scratch_folder(parent_folder) as folder:
        (folder / "password").write_text(password)
        if user:
            shutil.chown(folder, user)
        options = ["--username=heartward", "--pwfile=password", "--auth=scram-sha-256", "--no-sync"]
        subprocess.run(
            [initdb, "data", *options, "--encoding=UTF8", "--locale=C"],
            cwd=folder,
            user=user,
            check=True,
            stdout=subprocess.DEVNULL,
        )
        command = [initdb.with_name("postgres"), "-D", "data", "-h", LOOPBACK, "-p", str(port), "-k", ""]
        probe = [initdb.with_name("pg_isready"), "--quiet", "-h", LOOPBACK, "-p", str(port)]
        with Server(
            command if durable else [*command, "-c", "fsync=off"],
            folder,
            port,
            f"postgresql+psycopg://heartward:{password}@{LOOPBACK}:{port}/postgres",
            stop_signal=signal.SIGINT,  # SIGTERM would wait for every client to leave.
            is_ready=lambda: subprocess.run(probe, check=False).returncode == 0,
            user=user,
        ) as server:
            yield server
