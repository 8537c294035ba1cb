"""Issuing credentials to gateways and devices. Issuing again replaces the one before."""

import re
from collections.abc import Sequence

from msgspec import structs

from heartward_cloud.errors import ConflictError, InvalidError
from heartward_cloud.services import Services
from heartward_cloud.store import counters, senders
from heartward_cloud.store.senders import DEFAULT_INTERVAL_S, DEFAULT_SITE, Device, DeviceKind, Gateway
from heartward_shared.enrolment import DeviceCredential, GatewayBundle
from heartward_shared.frames import ID_PATTERN

# Beyond a day, a device's silence would go unnoticed for longer than most stays.
MAX_INTERVAL_S = 86_400


def _check_names(*names: str) -> None:
    for name in names:
        if not re.fullmatch(ID_PATTERN, name):
            raise InvalidError(
                f"{name!r} is not an id: use up to 64 letters, digits, dots, dashes and underscores"
            )


def enrol_gateway(
    services: Services, gateway_id: str, *, site: str = DEFAULT_SITE, ward_hosts: Sequence[str] = ()
) -> GatewayBundle:
    """Give the bundle that sets a gateway up. `ward_hosts` are the names by which devices reach it."""
    _check_names(gateway_id, site)
    settings = services.settings
    issued = services.trust.enrol_gateway(
        gateway_id, settings.public_broker_url or settings.broker_url, ward_hosts
    )
    gateway = Gateway(
        id=gateway_id,
        site=site,
        password_hash=issued.password_hash,
        issued_us=services.clock(),
        ward_certificate=issued.ward_certificate,
    )
    with services.database.write() as connection:
        senders.save(connection, gateway)
    return issued.bundle


def enrol_device(
    services: Services,
    device_id: str,
    kind: DeviceKind,
    *,
    site: str = DEFAULT_SITE,
    interval_s: float | None = None,
    gateway_urls: Sequence[str] = (),
) -> DeviceCredential:
    """Give a device its credential. `interval_s` is how often it is expected to report."""
    _check_names(device_id, site)
    if interval_s is not None and not 0 < interval_s <= MAX_INTERVAL_S:
        raise InvalidError(f"a device's interval must be above 0 and at most {MAX_INTERVAL_S} s")
    issued = services.trust.enrol_device(device_id, gateway_urls)
    device = Device(
        id=device_id,
        site=site,
        kind=kind,
        interval_s=interval_s or DEFAULT_INTERVAL_S[kind],
        password_hash=issued.password_hash,
        issued_us=services.clock(),
    )
    with services.database.write() as connection:
        before = senders.find(connection, Device, device_id)
        if before is not None and (before.kind, before.site) != (kind, site):
            # Moving it would strand the frames that its old site's gateways still hold.
            raise ConflictError(
                f"{device_id} is the {before.kind} device of site {before.site}: choose another id"
            )
        senders.save(connection, device)
    return issued.credential


def gateway_hashes(services: Services) -> dict[str, str]:
    """The password hash of each gateway that may sign in."""
    with services.database.read() as connection:
        return {
            each.id: each.password_hash
            for each in senders.search(connection, Gateway)
            if each.revoked_us is None
        }


def renew_ward_certificates(services: Services) -> None:
    """Renew each gateway's certificate that is due. Its roster carries the new one to it."""
    for gateway in services.directory.get().gateways.values():
        if gateway.revoked_us is not None or gateway.ward_certificate is None:
            continue
        renewed = services.trust.renewed_ward_certificate(gateway.ward_certificate)
        if renewed != gateway.ward_certificate:
            with services.database.write() as connection:
                counters.begin_register_change(connection)
                if senders.get(connection, Gateway, gateway.id) == gateway:
                    senders.save(connection, structs.replace(gateway, ward_certificate=renewed))
