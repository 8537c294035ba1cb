"""A model's folder as one zip file, which is how it travels and is stored."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum, auto
from importlib.resources.abc import Traversable
from io import BytesIO
from typing import NamedTuple

from heartward_analysis.model_folder import CARD_FILE, MANIFEST_FILE, ModelError, read_graphs, read_manifest

# Five times the largest shipped model, packed or not.
MAX_MODEL_BYTES = 64 * 2**20
MAX_CARD_CHARACTERS = 100_000
_SHOWN_AS = "model.zip"


class ModelName(StrEnum):
    """The models that the cloud serves."""

    ECG = auto()
    TWELVE_LEAD = auto()
    RISK = auto()
    ECHO = auto()
    ECHO_RCNN = auto()


class Package(NamedTuple):
    """A model whose checksums hold, with nothing in `content` but its manifest and graphs."""

    version: str
    card: str | None
    content: bytes


def pack(folder: Traversable) -> Package:
    """Verify a model's folder, and zip it."""
    manifest, packed = read_manifest(folder), BytesIO()
    graphs = read_graphs(folder, manifest)
    if sum(map(len, graphs.values())) > MAX_MODEL_BYTES:
        raise ModelError(f"the model is over the limit of {MAX_MODEL_BYTES:,} bytes")
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(MANIFEST_FILE, (folder / MANIFEST_FILE).read_bytes())
        for name, graph in graphs.items():
            archive.writestr(f"{name}.onnx", graph)
    card = None
    if (folder / CARD_FILE).is_file():
        card = (
            (folder / CARD_FILE).read_bytes().decode(errors="replace").replace("\0", "")[:MAX_CARD_CHARACTERS]
        )
    return Package(manifest.version, card, packed.getvalue())


@contextmanager
def unpacked(content: bytes) -> Iterator[Traversable]:
    """Give the one model's folder in a zip file, at whatever depth. Nothing is written to disk."""
    try:
        with zipfile.ZipFile(BytesIO(content)) as archive:
            archive.filename = _SHOWN_AS
            if sum(member.file_size for member in archive.infolist()) > 2 * MAX_MODEL_BYTES:
                raise ModelError(f"the model is over the limit of {MAX_MODEL_BYTES:,} bytes")
            found = [name for name in archive.namelist() if name.rpartition("/")[2] == MANIFEST_FILE]
            if len(found) != 1:
                raise ModelError(f"the zip file must hold one {MANIFEST_FILE}, and has {len(found)}")
            yield zipfile.Path(archive, found[0].removesuffix(MANIFEST_FILE))
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError) as error:
        raise ModelError(f"the model's zip file cannot be read: {error}") from error
