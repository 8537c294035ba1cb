"""Whether each gateway is there and well."""

from collections.abc import Mapping

from heartward_cloud.buffer.contents import DatedReport
from heartward_cloud.buffer.directory import Directory
from heartward_cloud.trust import EXPIRY_WARNING_US
from heartward_cloud.watch.conditions import Conditions, clock_faults
from heartward_shared.alerts import AlertKind
from heartward_shared.clock import US_PER_S, to_datetime
from heartward_shared.messages import GATEWAY_REPORT_INTERVAL_S

# Three reports missed.
OFFLINE_AFTER_US = round(3.5 * GATEWAY_REPORT_INTERVAL_S * US_PER_S)


def gateway_subject(gateway_id: str) -> str:
    """What a gateway's alerts are filed under."""
    return f"gateway:{gateway_id}"


def check_gateways(found: Conditions, directory: Directory, reports: Mapping[str, DatedReport]) -> None:
    """Report every gateway's conditions."""
    for gateway in directory.gateways.values():
        if gateway.revoked_us is not None:
            continue
        subject, name, dated = gateway_subject(gateway.id), f"Gateway {gateway.id}", reports.get(gateway.id)
        kind = AlertKind.GATEWAY_OFFLINE
        heard_us = None if dated is None else dated.arrived_us
        if since_us := found.silent_since(subject, kind, heard_us, gateway.issued_us, OFFLINE_AFTER_US):
            found.report(subject, kind, f"{name} has stopped reporting.", since_us)
        if dated is not None:
            report = dated.report
            faults = report.faults | clock_faults(dated.arrived_us, report.time_us, dated.waited_us)
            found.check_health(subject, name, faults, report.battery_percent)
            if report.certificates_expire_us is not None:
                check_expiry(found, subject, f"gateway {gateway.id}", report.certificates_expire_us)


def check_expiry(found: Conditions, subject: str, holder: str, expires_us: int) -> None:
    """Report a certificate that should have renewed itself by now."""
    if expires_us - found.now_us < EXPIRY_WARNING_US:
        sentence = (
            f"The certificate of {holder} has not renewed, and expires on {to_datetime(expires_us):%Y-%m-%d}."
        )
        found.report(subject, AlertKind.CERTIFICATE_EXPIRING, sentence)
