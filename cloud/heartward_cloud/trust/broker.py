"""The supervisor of the cloud's broker: who may sign in, and its certificate."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import msgspec

from heartward_cloud.store.database import SQL_OUTAGE
from heartward_cloud.trust.keeper import Trust
from heartward_shared.broker import CLOUD_ACCESS, OWNER_USER, Broker, Listener, hash_password
from heartward_shared.errors import HeartwardError
from heartward_shared.private_files import update_private

logger = logging.getLogger(__name__)

# A dead broker holds up every alert, so it is looked at often.
TEND_INTERVAL_S = 0.2
# The longest that an issued or revoked credential waits to take effect.
LOOKUP_INTERVAL_S = 1.0


def run_broker(
    trust: Trust,
    folder: Path,
    *,
    mosquitto: Path,
    host: str,
    port: int,
    names: Sequence[str],
    gateway_hashes: Callable[[], Mapping[str, str]],
    stop: threading.Event,
) -> None:
    """Serve TLS under `names` to the cloud's services and its gateways, until `stop` is set.

    While `gateway_hashes` fails or hangs, as when SQL is down, its last answer holds, even across a restart.
    """
    certificate_file = trust.server_certificate("broker", names)
    served_certificate = certificate_file.read_bytes()
    owner = {OWNER_USER: hash_password(trust.service_password())}
    known_file = folder / "gateways.json"
    known = msgspec.json.decode(known_file.read_bytes(), type=dict[str, str]) if known_file.exists() else {}
    broker = Broker(
        mosquitto, folder, [Listener(host, port, certificate_file, certificate_file)], CLOUD_ACCESS
    )

    def admit_gateways() -> None:
        hashes = dict(gateway_hashes())
        broker.set_users(hashes | owner)
        update_private(known_file, msgspec.json.encode(hashes, order="sorted"))

    def renew_certificate() -> None:
        nonlocal served_certificate
        trust.renew_authorities()
        current = trust.server_certificate("broker", names).read_bytes()
        if current != served_certificate:
            served_certificate = current
            broker.reload()

    broker.set_users(known | owner)
    broker.start()
    try:
        for chore, what in ((admit_gateways, "read the gateways"), (renew_certificate, "renew certificates")):
            threading.Thread(target=_repeat, args=(chore, what, stop), daemon=True).start()
        while not stop.wait(TEND_INTERVAL_S):
            broker.keep_running()
    finally:
        broker.stop()


def _repeat(chore: Callable[[], None], what: str, stop: threading.Event) -> None:
    failing = False
    while not stop.is_set():
        try:
            chore()
        except Exception as error:
            if not failing:
                unexpected = not isinstance(error, (HeartwardError, OSError, *SQL_OUTAGE))
                cause = str(error).partition("\n")[0]
                logger.warning("Cannot %s, retrying: %s", what, cause, exc_info=unexpected)
            failing = True
        else:
            failing = False
        stop.wait(LOOKUP_INTERVAL_S)
