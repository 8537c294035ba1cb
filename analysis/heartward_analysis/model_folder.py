"""A model on disk: a folder of ONNX graphs, a manifest and a card."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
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


def load_model(name: str, models_dir: Path | None = None) -> Model:
    """Read a model and verify its checksums."""
    folder = find_model(name, models_dir)
    try:
        manifest = msgspec.json.decode((folder / MANIFEST_FILE).read_bytes(), type=Manifest)
        graphs = {graph: (folder / f"{graph}.onnx").read_bytes() for graph in manifest.checksums}
    except (OSError, msgspec.DecodeError) as error:
        raise ModelError(f"cannot read the {name} model in {folder}: {error}") from error
    for graph, content in graphs.items():
        if checksum(content) != manifest.checksums[graph]:
            raise ModelError(f"{folder / graph}.onnx does not match the checksum in its manifest")
    sessions = {graph: open_session(content) for graph, content in graphs.items()}
    return Model(name, manifest.version, manifest.settings, sessions)
