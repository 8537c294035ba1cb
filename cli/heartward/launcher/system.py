"""Every tier on loopback, with all its files in one folder."""

import fcntl
import logging
import os
import shlex
import sys
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Self

from msgspec import structs

from heartward.launcher import seeding
from heartward.launcher.children import Child, Spawn, run_program, stop_all
from heartward.launcher.forking import ForkedCommand, prepare_forks
from heartward.launcher.programs import find_program
from heartward_cloud.services import Services
from heartward_cloud.settings import ENV_PREFIX, Settings, load_settings
from heartward_cloud.trust.secret_files import password_in
from heartward_cloud.watch.workers import ROLES
from heartward_cloud.worker import OUTAGE
from heartward_shared.enrolment import GatewayBundle
from heartward_shared.errors import HeartwardError
from heartward_shared.ports import LOOPBACK, free_port
from heartward_shared.private_files import write_private

logger = logging.getLogger(__name__)

GATEWAYS = ("gateway-1", "gateway-2")
# The way of the data, so that each can hand on what it holds. Any other child stops before these,
# and with them the watch, which would take the stop for an outage.
STOP_ORDER = (("ingest", "api"), ("monitor", "review", "diagnosis"), ("archive", "broker"))
# Minutes of frames for thousands of patients. When it is full, gateways keep theirs.
REDIS_MEMORY_MB = 1024
TEND_INTERVAL_S = 0.1
# Ten times what a start takes, for a machine that is busy with other work.
START_TIMEOUT_S = 150.0
# A deployment's values for these may be in the user's environment, and would lead away from loopback.
_UNSET = (
    "database_password_file",
    "public_broker_url",
    "api_tls_hosts",
    "api_certificate_file",
    "api_key_file",
)
_UNWATCHED = f"{ENV_PREFIX}UNWATCHED_AFTER_S"


class LocalSystem:
    """Redis, the cloud and two gateways as child processes, from entering the context to leaving it.

    Nothing runs by itself: `tend`, which `wait_until` also calls, is what restarts the dead.
    """

    def __init__(self, folder: Path, api_port: int, database_url: str | None = None) -> None:
        self.folder = folder.resolve()
        self.url = f"http://{LOOPBACK}:{api_port}"
        self.children: dict[str, Child] = {}
        self._api_port = api_port
        self._database_url = database_url or f"sqlite:///{self.folder / 'heartward.sqlite'}"
        self._ports = _distinct_ports(["redis", "broker", *GATEWAYS], taken=api_port)
        self.broker_port = self._ports["broker"]
        self.gateway_urls = [f"mqtt://{LOOPBACK}:{self._ports[name]}" for name in GATEWAYS]

    def __enter__(self) -> Self:
        prepare_forks()
        with ExitStack() as stack:
            self._claim_folder(stack)
            self.services = stack.enter_context(closing(Services(self._configure())))
            stack.callback(self._stop)
            find_program("mosquitto")  # Fetched here, if need be, where the user sees it happen.
            self._start_redis()
            self.services.database.migrate()
            self._leave = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._leave.close()

    def start(self, name: str, *arguments: str | Path) -> None:
        """Run a `heartward` subcommand under a name."""
        self._add(name, partial(run_program, [sys.executable, "-P", "-m", "heartward", *arguments]))

    def start_cloud_process(self, name: str, *options: str) -> None:
        """Run `heartward cloud NAME`."""
        self._add(name, partial(ForkedCommand, ["cloud", name, *options], self.environment))

    def start_broker(self) -> None:
        """Start the broker that gateways connect to."""
        self.start_cloud_process("broker", f"--state-dir={self.folder / 'broker'}")

    def start_cloud(self) -> None:
        """Start the broker and the workers, all but the watch."""
        self.start_broker()
        for name in ROLES:
            self.start_cloud_process(name)

    def start_gateways(self, cloud_port: int | None = None) -> None:
        """Enrol and start the gateways, which dial the cloud's broker or else `cloud_port`."""
        for name in GATEWAYS:
            bundle_file = self.folder / name / "bundle.json"
            seeding.ensure_gateway(self.services, name, bundle_file)
            cloud_url = f"mqtts://{LOOPBACK}:{cloud_port or self.broker_port}"
            structs.replace(GatewayBundle.load(bundle_file), cloud_url=cloud_url).save(bundle_file)
            options = [f"--state-dir={bundle_file.parent}", f"--listen={LOOPBACK}:{self._ports[name]}"]
            self.start(name, "gateway", "--bundle", bundle_file, *options)

    def start_watch(self) -> None:
        """Start the watch. Started any sooner than the senders, it would take their start for silence."""
        self.start_cloud_process("watch")

    def workers_run(self, roles: Collection[str] = (*ROLES, "watch")) -> bool:
        """Whether each of these workers that has been started has made progress."""
        beating = {name.partition(":")[0] for name in self.services.buffer.heartbeats.all()}
        return beating >= self.children.keys() & set(roles)

    def wait_until(self, condition: Callable[[], bool], what: str) -> None:
        """Wait during the start, when a child that fails twice is an error."""
        deadline_s = time.monotonic() + START_TIMEOUT_S
        while time.monotonic() < deadline_s:
            with suppress(*OUTAGE):
                if condition():
                    return
            self.tend()
            for child in self.children.values():
                if child.deaths > 1:
                    raise HeartwardError(f"{child.name} does not start: {child.last_words()}")
            time.sleep(TEND_INTERVAL_S)
        raise HeartwardError(
            f"waited {START_TIMEOUT_S:g} s for {what}; the logs are in {self.folder / 'logs'}"
        )

    def tend(self, leave_dead: Collection[str] = ()) -> None:
        """Start again each child that has died."""
        for name, child in self.children.items():
            if name not in leave_dead and (status := child.tend()) is not None:
                logger.warning(
                    "%s ended with status %d and is being restarted; see %s", name, status, child.log
                )

    def pids(self) -> dict[str, int]:
        """Each process by name, with the Mosquittos that the broker's supervisor and the gateways run."""
        pids = {name: child.pid for name, child in self.children.items()}
        folders = {"mosquitto-cloud": self.folder / "broker"}
        for number, name in enumerate(GATEWAYS, 1):
            folders[f"mosquitto-ward-{number}"] = self.folder / name / "broker"
        for name, folder in folders.items():
            with suppress(FileNotFoundError):
                pids[name] = int((folder / "mosquitto.pid").read_text())
        return pids

    def _claim_folder(self, stack: ExitStack) -> None:
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.folder / "logs").mkdir(mode=0o700, exist_ok=True)
            fcntl.flock(stack.enter_context((self.folder / "lock").open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise HeartwardError(f"another demo is running in {self.folder}") from None
        except OSError as error:
            raise HeartwardError(f"cannot keep data in {self.folder}: {error.strerror}") from error

    def _places(self) -> dict[str, str]:
        """Say where everything is. Other settings, such as the models' folder, are left to the user."""
        password_file = self.folder / "redis" / "password"
        password_in(password_file)
        return {
            "database_url": self._database_url,
            "redis_url": f"redis://{LOOPBACK}:{self._ports['redis']}",
            "redis_password_file": str(password_file),
            "trust_dir": str(self.folder / "trust"),
            "broker_url": f"mqtts://{LOOPBACK}:{self.broker_port}",
            "worker_index": "0",
            "worker_count": "1",
            "api_host": LOOPBACK,
            "api_port": str(self._api_port),
        }

    def _configure(self) -> Settings:
        """Make the cloud's environment, and save it for a shell that runs `heartward admin`."""
        values: dict[str, Any] = dict.fromkeys(_UNSET) | self._places()
        ours = {f"{ENV_PREFIX}{name.upper()}": value or "" for name, value in values.items()}
        lines = (f"export {name}={shlex.quote(value)}\n" for name, value in ours.items())
        write_private(self.folder / "env", "".join(lines).encode())
        # Whoever tries the demo with curl has no console open, and needs no alert to say so.
        self.environment = {_UNWATCHED: os.environ.get(_UNWATCHED, "0")} | ours
        return load_settings(**values)

    def _start_redis(self) -> None:
        folder = self.folder / "redis"
        lines = [
            f"bind {LOOPBACK}",
            f"port {self._ports['redis']}",
            f"requirepass {password_in(folder / 'password')}",
            f"maxmemory {REDIS_MEMORY_MB}mb",
            "maxmemory-policy noeviction",
            'save ""',
        ]
        write_private(folder / "redis.conf", "\n".join(lines).encode())
        command: list[str | Path] = [find_program("redis-server"), folder / "redis.conf", "--dir", folder]
        self._add("redis", partial(run_program, command))

    def _add(self, name: str, spawn: Spawn) -> None:
        self.children[name] = Child(name, spawn, self.folder / "logs")

    def _stop(self) -> None:
        first = self.children.keys() - {"redis", *chain(*STOP_ORDER)}
        try:
            for group in (first, *STOP_ORDER):
                self._stop_group(group)
            with suppress(*OUTAGE):
                self.services.board.record()
        finally:
            self._stop_group(["redis"])

    def _stop_group(self, names: Collection[str]) -> None:
        stop_all([child for name, child in self.children.items() if name in names])


def _distinct_ports(names: Sequence[str], taken: int) -> dict[str, int]:
    ports: set[int] = set()
    while len(ports) < len(names):
        ports |= {free_port()} - {taken}
    return dict(zip(names, ports, strict=True))
