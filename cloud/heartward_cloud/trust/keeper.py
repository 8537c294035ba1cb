"""The folder that holds the cloud's authorities, and the credentials issued from it.

There are two authorities. Gateways trust the cloud's and devices trust the wards', so that the key
of a stolen gateway cannot be used to pose as the cloud.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from cryptography import x509

from heartward_cloud.trust import certificates
from heartward_cloud.trust.certificates import Identity
from heartward_cloud.trust.secret_files import password_in, revise_secret
from heartward_shared.broker import hash_password, new_password
from heartward_shared.clock import DAY_US, Clock, now_us, to_datetime, to_us
from heartward_shared.endpoint import Endpoint
from heartward_shared.enrolment import DeviceCredential, GatewayBundle

EXPIRY_WARNING_US = 30 * DAY_US
# Every server can be reached from its own machine.
LOCAL_HOSTS = ("localhost", "127.0.0.1", "::1")
# A node or gateway whose clock is unset must still get in, or nobody would hear that it is wrong.
_ALWAYS = to_datetime(0)
# Apple's systems refuse a server's certificate that spans more than 825 days.
_BROWSER_BACKDATING = timedelta(days=2)


@dataclass(frozen=True, slots=True)
class IssuedGateway:
    """The bundle to hand over once, and the two parts of it that the cloud keeps."""

    bundle: GatewayBundle
    password_hash: str
    ward_certificate: str


@dataclass(frozen=True, slots=True)
class IssuedDevice:
    """The credential to hand over once, and the hash that the cloud keeps."""

    credential: DeviceCredential
    password_hash: str


class Trust:
    """Makes each secret on first use and renews each certificate when it is due. Processes may share it."""

    def __init__(self, folder: Path, clock: Clock = now_us) -> None:
        self._folder = folder
        self._clock = clock

    def service_password(self) -> str:
        """The password of the cloud's own services on its broker."""
        return password_in(self._folder / "broker-password")

    def cloud_authority(self) -> str:
        """The PEM certificate that vouches for the cloud's broker and API."""
        return certificates.to_pem(self._authority("cloud").certificate)

    def server_certificate(self, name: str, hosts: Iterable[str], *, for_browsers: bool = False) -> Path:
        """A PEM file with a cloud server's key and certificate, replaced if it is due or `hosts` differ."""
        authority = self._authority("cloud")
        names = certificates.host_names([*hosts, *LOCAL_HOSTS])
        now = to_datetime(self._clock())

        def revise(text: str | None) -> str:
            if text is not None:
                certificate = Identity.from_pem(text).certificate
                fits = certificates.names_of(certificate) == names and authority.signed(certificate)
                if fits and not self._is_due(certificate):
                    return text
            key = certificates.new_key()
            valid_from = now - _BROWSER_BACKDATING if for_browsers else _ALWAYS
            certificate = certificates.signed_for_server(authority, key.public_key(), names, valid_from, now)
            return Identity(key, certificate).to_pem()

        path = self._folder / f"{name}.pem"
        revise_secret(path, revise)
        return path

    def expiries_us(self) -> dict[str, int]:
        """When each certificate in the folder expires. Asking renews nothing."""
        return {
            path.stem: to_us(x509.load_pem_x509_certificate(path.read_bytes()).not_valid_after_utc)
            for path in sorted(self._folder.glob("*.pem"))
        }

    def renew_authorities(self) -> None:
        """Renew both authorities if they are due."""
        self._authority("cloud")
        self._authority("ward")

    def enrol_gateway(self, gateway: str, cloud_url: str, ward_hosts: Iterable[str] = ()) -> IssuedGateway:
        """Issue a bundle. `ward_hosts` are the names and addresses by which devices reach the gateway."""
        Endpoint.from_url(cloud_url).require_privacy()
        key = certificates.new_key()
        names = certificates.host_names([*ward_hosts, *LOCAL_HOSTS])
        ward_identity = Identity(key, self._sign_for_ward(key.public_key(), names))
        ward_certificate = certificates.to_pem(ward_identity.certificate)
        bundle = GatewayBundle(
            gateway=gateway,
            password=new_password(),
            cloud_url=cloud_url,
            cloud_authority=self.cloud_authority(),
            ward_certificate=ward_certificate,
            ward_key=ward_identity.key_pem(),
        )
        return IssuedGateway(bundle, hash_password(bundle.password), ward_certificate)

    def enrol_device(self, device: str, gateway_urls: Sequence[str] = ()) -> IssuedDevice:
        """Issue a device's credential, which may name its site's gateways."""
        for url in gateway_urls:
            Endpoint.from_url(url).require_privacy()
        credential = DeviceCredential(
            device=device,
            password=new_password(),
            gateways=tuple(gateway_urls),
            ward_authority=certificates.to_pem(self._authority("ward").certificate),
        )
        return IssuedDevice(credential, hash_password(credential.password))

    def renewed_ward_certificate(self, ward_certificate: str) -> str:
        """The same text until it is due, and then a fresh certificate for the same key and names."""
        old = x509.load_pem_x509_certificate(ward_certificate.encode())
        if not self._is_due(old):
            return ward_certificate
        return certificates.to_pem(self._sign_for_ward(old.public_key(), certificates.names_of(old)))

    def _sign_for_ward(
        self, public_key: certificates.PublicKey, names: x509.SubjectAlternativeName
    ) -> x509.Certificate:
        now = to_datetime(self._clock())
        return certificates.signed_for_server(self._authority("ward"), public_key, names, _ALWAYS, now)

    def _is_due(
        self, certificate: x509.Certificate, lead: timedelta = certificates.SERVER_RENEWAL_LEAD
    ) -> bool:
        return certificate.not_valid_after_utc - to_datetime(self._clock()) < lead

    def _authority(self, realm: str) -> Identity:
        def revise(text: str | None) -> str:
            old = None if text is None else Identity.from_pem(text)
            if old is not None and not self._is_due(old.certificate, certificates.AUTHORITY_RENEWAL_LEAD):
                return old.to_pem()
            key = certificates.new_key() if old is None else old.key
            now = to_datetime(self._clock())
            certificate = certificates.self_signed(f"Heartward {realm} authority", key, _ALWAYS, now)
            return Identity(key, certificate).to_pem()

        return Identity.from_pem(revise_secret(self._folder / f"{realm}-authority.pem", revise))
