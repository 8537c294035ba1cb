"""Who may join the ward and whom to trust, by the cloud's last roster, which is kept for outages."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from msgspec import Struct

from heartward_gateway.settings import GatewaySettings
from heartward_shared import wire
from heartward_shared.broker import (
    OWNER_USER,
    WARD_ACCESS,
    Broker,
    Listener,
    hash_password,
    new_password,
    stop_orphan,
)
from heartward_shared.clock import to_us
from heartward_shared.endpoint import Endpoint
from heartward_shared.enrolment import GatewayBundle
from heartward_shared.errors import HeartwardError
from heartward_shared.messages import Roster
from heartward_shared.ports import LOOPBACK, free_port, is_loopback
from heartward_shared.private_files import update_private

logger = logging.getLogger(__name__)


class _OwnAccess(Struct, frozen=True):
    """The gateway's way into its own broker. It is kept, so that a restart needs no room on the disk."""

    password: str
    password_hash: str
    spare_port: int

    @classmethod
    def of(cls, folder: Path) -> Self:
        path = folder / "own-access"
        with suppress(OSError, HeartwardError):
            kept = wire.decode(path.read_bytes(), cls)
            free_port(kept.spare_port)
            return kept
        password = new_password()
        made = cls(password, hash_password(password), free_port())
        update_private(path, wire.encode(made))
        return made


class Admission:
    """Runs the ward's broker, whose users and certificate follow the roster."""

    def __init__(self, bundle: GatewayBundle, settings: GatewaySettings) -> None:
        folder, host = settings.folder, settings.host
        self._bundle = bundle
        self._address = (host, settings.port)
        self._mosquitto = settings.mosquitto
        self._broker_folder = folder / "broker"
        self._roster_file = folder / "roster"
        self._certificate_file = self._broker_folder / "certificate.pem"
        self._key_file = self._broker_folder / "key.pem"
        self._tls = settings.always_tls or not is_loopback(host)
        if self._tls and not (bundle.ward_certificate and bundle.ward_key):
            raise HeartwardError(f"listening on {host} needs TLS, and the bundle has no ward certificate")
        self._cloud_authority = bundle.cloud_authority
        self._ward_certificate = bundle.ward_certificate if self._tls else None
        self._roster: Roster | None = None
        self._is_applied = False
        self._has_failed = False
        if self._ward_certificate is not None and not self._suits_key(self._ward_certificate):
            raise HeartwardError(
                "the bundle's ward certificate and key are damaged or do not belong together"
            )
        self.cloud_endpoint()

    def start(self) -> None:
        """Start the broker with the devices that were last known."""
        try:
            self._adopt(wire.decode(self._roster_file.read_bytes(), Roster))
        except FileNotFoundError:
            logger.info("No device can join until the cloud has sent the site's roster")
        except (OSError, wire.WireError) as error:
            logger.warning("Cannot read %s, so waiting for the cloud's copy: %s", self._roster_file, error)
        try:
            self._start_broker()
        except OSError as error:
            raise HeartwardError(f"cannot write the broker's files: {error}") from error

    def stop(self) -> None:
        """End the broker."""
        self._broker.stop()

    def take(self, roster: Roster) -> None:
        """Follow a roster from the cloud."""
        self._adopt(roster)
        self.keep_running()

    def keep_running(self) -> None:
        """Restart a dead broker, and write whatever a full disk refused before."""
        self._broker.keep_running()
        if self._is_applied:
            return
        try:
            self._apply()
            if self._roster is not None:
                update_private(self._roster_file, wire.encode(self._roster))
        except OSError as error:
            if not self._has_failed:
                logger.error("Cannot apply the site's roster, and will keep trying: %s", error)
            self._has_failed = True
        else:
            self._is_applied, self._has_failed = True, False

    def cloud_endpoint(self) -> Endpoint:
        """The cloud's broker, with the newest copy of its authority."""
        bundle = self._bundle
        return Endpoint.from_url(
            bundle.cloud_url,
            username=bundle.gateway,
            password=bundle.password,
            authority=self._cloud_authority,
        ).require_privacy()

    def certificates_expire_us(self) -> int | None:
        """When the first of the certificates in use expires."""
        return min(
            (_expiry_us(pem) for pem in (self._cloud_authority, self._ward_certificate) if pem), default=None
        )

    def _start_broker(self) -> None:
        stop_orphan(self._broker_folder)
        own = _OwnAccess.of(self._broker_folder)
        self._own_hash = own.password_hash
        listeners = [Listener(*self._address)]
        if self._tls:
            # The gateway's own way in needs no certificate, so it works under any host name.
            secure = Listener(*self._address, self._certificate_file, self._key_file)
            listeners = [Listener(LOOPBACK, own.spare_port), secure]
        self.ward_endpoint = Endpoint(listeners[0].host, listeners[0].port, False, OWNER_USER, own.password)
        self._broker = Broker(self._mosquitto, self._broker_folder, listeners, WARD_ACCESS)
        self._apply()
        self._broker.start()
        logger.info("%s serves its ward at %s", self._bundle.gateway, Endpoint(*self._address, self._tls))

    def _adopt(self, roster: Roster) -> None:
        self._roster = roster
        self._is_applied = False
        # A kept roster may be older than the bundle, if the gateway has been enrolled again.
        if (authority := roster.cloud_authority) and _renews(authority, self._cloud_authority):
            self._cloud_authority = authority
        if (certificate := roster.ward_certificate) and _renews(certificate, self._ward_certificate):
            self._ward_certificate = certificate

    def _apply(self) -> None:
        devices = self._roster.devices if self._roster else []
        users = {entry.device: entry.password_hash for entry in devices}
        self._broker.set_users(users | {OWNER_USER: self._own_hash})
        if self._ward_certificate and self._bundle.ward_key:
            update_private(self._key_file, self._bundle.ward_key.encode())
            if update_private(self._certificate_file, self._ward_certificate.encode()):
                self._broker.reload()

    def _suits_key(self, certificate: str) -> bool:
        try:
            key = serialization.load_pem_private_key((self._bundle.ward_key or "").encode(), password=None)
            return _parsed(certificate).public_key() == key.public_key()
        except (TypeError, ValueError):
            return False


def _parsed(pem: str) -> x509.Certificate:
    return x509.load_pem_x509_certificate(pem.encode())


def _expiry_us(pem: str) -> int:
    return to_us(_parsed(pem).not_valid_after_utc)


def _renews(offered: str, present: str | None) -> bool:
    """Whether a certificate is the present one's key, signed no earlier. Another key would lock all out."""
    if present is None:
        return False
    try:
        same_key = _parsed(offered).public_key() == _parsed(present).public_key()
    except ValueError:
        logger.warning("Ignored a certificate in the roster that is not PEM")
        return False
    return same_key and _expiry_us(offered) >= _expiry_us(present)
