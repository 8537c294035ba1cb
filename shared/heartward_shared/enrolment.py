"""The JSON files that set up a gateway and a device."""

from pathlib import Path
from typing import Literal, Self

import msgspec
from msgspec import Struct

from heartward_shared.errors import HeartwardError
from heartward_shared.frames import Identifier
from heartward_shared.private_files import write_private
from heartward_shared.wire import DECODE_ERRORS


class _CredentialFile(Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read and check a file."""
        try:
            return msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=cls)
        except OSError as error:
            raise HeartwardError(f"cannot read {path}: {error.strerror}") from error
        except DECODE_ERRORS as error:
            raise HeartwardError(f"{path} is not a {cls.__name__} file: {error}") from error

    def to_json(self) -> bytes:
        """The file's content."""
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"

    def save(self, path: Path) -> None:
        """Write a file that only its owner can read."""
        write_private(path, self.to_json())

    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"


class GatewayBundle(_CredentialFile, frozen=True, kw_only=True):
    """All that a gateway needs to join the cloud and serve a ward. Certificates and keys are PEM."""

    gateway: Identifier
    password: str
    cloud_url: str
    cloud_authority: str | None = None
    ward_certificate: str | None = None
    ward_key: str | None = None


class DeviceCredential(_CredentialFile, frozen=True, kw_only=True):
    """A device's identity, the URLs of its site's gateways, and the PEM authority that vouches for them."""

    device: Identifier
    password: str
    gateways: tuple[str, ...] = ()
    ward_authority: str | None = None
