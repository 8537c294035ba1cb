"""X.509 certificates for Heartward's private authorities and the servers that they vouch for."""

import ipaddress
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from heartward_shared.errors import HeartwardError

PublicKey = CertificatePublicKeyTypes

# Devices keep the copy they were enrolled with, so every copy must outlast the hardware.
AUTHORITY_LIFETIME = timedelta(days=20 * 365)
AUTHORITY_RENEWAL_LEAD = timedelta(days=10 * 365)
# Renewal starts three months before the expiry alert, so a gateway can be in a cupboard that long.
SERVER_LIFETIME = timedelta(days=365)
SERVER_RENEWAL_LEAD = timedelta(days=120)

# No wildcard: it would let one server speak for others. Compose's service names may hold underscores.
_HOST_NAME = re.compile(r"(?=.{1,253}\Z)[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")


def host_names(hosts: Iterable[str]) -> x509.SubjectAlternativeName:
    """Name a server by its host names and addresses."""
    return x509.SubjectAlternativeName([_general_name(host) for host in sorted({h.lower() for h in hosts})])


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        if not _HOST_NAME.fullmatch(host):
            raise HeartwardError(f"{host!r} is neither a host name nor an IP address") from None
        return x509.DNSName(host)


def names_of(certificate: x509.Certificate) -> x509.SubjectAlternativeName:
    """The names that a server's certificate is good for."""
    return certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value


def to_pem(certificate: x509.Certificate) -> str:
    """Encode a certificate."""
    return certificate.public_bytes(serialization.Encoding.PEM).decode()


def new_key() -> ec.EllipticCurvePrivateKey:
    """Make a P-256 key, which every TLS library accepts."""
    return ec.generate_private_key(ec.SECP256R1())


@dataclass(frozen=True, slots=True)
class Identity:
    """A private key and its certificate."""

    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate

    @classmethod
    def from_pem(cls, text: str) -> Self:
        """Decode what `to_pem` wrote."""
        key = serialization.load_pem_private_key(text.encode(), password=None)
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise ValueError("the key is not an elliptic-curve key")
        return cls(key, x509.load_pem_x509_certificate(text.encode()))

    def signed(self, certificate: x509.Certificate) -> bool:
        """Whether this authority's key signed a server's certificate."""
        signer = certificate.extensions.get_extension_for_class(x509.AuthorityKeyIdentifier).value
        return signer == x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key())

    def key_pem(self) -> str:
        """Encode the key alone."""
        return self.key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        ).decode()

    def to_pem(self) -> str:
        """Encode both as one text, so that a renewal replaces them in one step."""
        return self.key_pem() + to_pem(self.certificate)


def self_signed(
    title: str, key: ec.EllipticCurvePrivateKey, valid_from: datetime, now: datetime
) -> x509.Certificate:
    """Make an authority's certificate. Copies with one title and key vouch for the same servers."""
    return (
        _draft(_subject(title), key.public_key(), valid_from, now + AUTHORITY_LIFETIME)
        .issuer_name(_subject(title))
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_key_usage(signs_certificates=True), critical=True)
        .sign(key, hashes.SHA256())
    )


def signed_for_server(
    authority: Identity,
    public_key: PublicKey,
    names: x509.SubjectAlternativeName,
    valid_from: datetime,
    now: datetime,
) -> x509.Certificate:
    """Vouch for a TLS server under the given names."""
    signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.key.public_key())
    return (
        _draft(_subject("Heartward server"), public_key, valid_from, now + SERVER_LIFETIME)
        .issuer_name(authority.certificate.subject)
        .add_extension(signer, critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(_key_usage(signs_certificates=False), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(names, critical=False)
        .sign(authority.key, hashes.SHA256())
    )


def _subject(title: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, title)])


def _draft(
    subject: x509.Name, public_key: PublicKey, valid_from: datetime, valid_to: datetime
) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(public_key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(valid_from)
        .not_valid_after(valid_to)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public_key), critical=False)
    )


def _key_usage(*, signs_certificates: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=not signs_certificates,
        key_cert_sign=signs_certificates,
        crl_sign=signs_certificates,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
