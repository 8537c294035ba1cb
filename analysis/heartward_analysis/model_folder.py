"""A model on disk: a folder of ONNX graphs, a manifest and a card."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import msgspec
import onnxruntime
from numpy.typing import NDArray

from heartward_shared.errors import HeartwardError

SHIPPED_MODELS_DIR = Path(__file__).parent / "models"
MANIFEST_FILE = "manifest.json"
CARD_FILE = "card.md"
# The name of a model's graph when it has only one.
MAIN_GRAPH = "model"
# Hex digits of the digest that names a version: enough to tell all of one model's versions apart.
VERSION_DIGITS = 12


class ModelError(HeartwardError):
    """A model is missing or damaged."""


class Manifest(msgspec.Struct, frozen=True):
    """A model's version, the SHA-256 of each graph, and its preprocessing and calibration settings."""

    version: str
    checksums: dict[str, str]
    settings: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Model:
    """A verified model, ready to run on one thread."""

    name: str
    version: str
    settings: dict[str, Any]
    sessions: Mapping[str, onnxruntime.InferenceSession]

    def run(self, inputs: Mapping[str, NDArray[Any]], graph: str = MAIN_GRAPH) -> list[NDArray[Any]]:
        """Give all of a graph's outputs, in the order of their export."""
        outputs: list[NDArray[Any]] = self.sessions[graph].run(None, inputs)
        return outputs


# A folder of models, open models by name, or None for the shipped ones.
ModelSource = Path | Mapping[str, Model] | None


def checksum(graph: bytes) -> str:
    """The digest that a manifest holds for a graph."""
    return hashlib.sha256(graph).hexdigest()


def open_session(graph: bytes) -> onnxruntime.InferenceSession:
    """Prepare a graph to run on the calling thread; a machine's cores are used by running more workers."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def find_model(name: str, models_dir: Path | None = None) -> Path:
    """The folder of a model: in `models_dir` if it is there, else the shipped one.

    A `models_dir` that holds no model at all is a mistake, and is refused.
    """
    if models_dir is not None:
        if (models_dir / name).is_dir():
            return models_dir / name
        if not any(models_dir.glob(f"*/{MANIFEST_FILE}")):
            raise ModelError(f"{models_dir} holds no model: expected {models_dir / name / MANIFEST_FILE}")
    return SHIPPED_MODELS_DIR / name


def version_of(checksums: Mapping[str, str], settings: Mapping[str, Any]) -> str:
    """A model's version, which is also the checksum of its settings and of its graphs' checksums."""
    return checksum(msgspec.json.encode([checksums, settings]))[:VERSION_DIGITS]


def read_manifest(folder: Traversable) -> Manifest:
    """Read and verify the manifest in a folder, which may be within a zip file."""
    try:
        manifest = msgspec.json.decode((folder / MANIFEST_FILE).read_bytes(), type=Manifest)
    except (OSError, msgspec.DecodeError) as error:
        raise ModelError(f"cannot read the model in {folder}: {error}") from error
    if manifest.version != version_of(manifest.checksums, manifest.settings):
        raise ModelError(f"{folder / MANIFEST_FILE} was changed: its content does not match its version")
    return manifest


def read_graphs(folder: Traversable, manifest: Manifest) -> dict[str, bytes]:
    """Read a model's graphs and verify their checksums."""
    try:
        graphs = {graph: (folder / f"{graph}.onnx").read_bytes() for graph in manifest.checksums}
    except OSError as error:
        raise ModelError(f"cannot read the model in {folder}: {error}") from error
    for graph, content in graphs.items():
        if checksum(content) != manifest.checksums[graph]:
            raise ModelError(f"{folder / graph}.onnx does not match the checksum in its manifest")
    return graphs


def open_model(name: str, folder: Traversable) -> Model:
    """Verify the model in a folder, and prepare it to run."""
    manifest = read_manifest(folder)
    sessions = {graph: open_session(content) for graph, content in read_graphs(folder, manifest).items()}
    return Model(name, manifest.version, manifest.settings, sessions)


def load_model(name: str, source: ModelSource = None) -> Model:
    """Give a verified model: one that is open already, or else from where `find_model` looks."""
    if isinstance(source, Mapping):
        return source[name]
    return open_model(name, find_model(name, source))
