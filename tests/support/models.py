"""Shipped models, altered in ways whose effect is known."""

import shutil
from io import BytesIO
from zipfile import ZipFile

import msgspec
import pytest

from heartward_analysis.model_folder import (
    MANIFEST_FILE,
    Manifest,
    checksum,
    find_model,
    read_manifest,
    version_of,
)
from heartward_cloud.models import registry
from heartward_cloud.models.package import ModelName, pack


def altered(name, folder, settings=None, graphs=None):
    """Copy a shipped model with some settings or graphs replaced, and give its folder."""
    shutil.copytree(find_model(name), folder / name)
    manifest = read_manifest(folder / name)
    for graph, content in (graphs or {}).items():
        (folder / name / f"{graph}.onnx").write_bytes(content)
    checksums = manifest.checksums | {graph: checksum(content) for graph, content in (graphs or {}).items()}
    settings = manifest.settings | (settings or {"note": "a copy"})
    manifest = Manifest(version_of(checksums, settings), checksums, settings)
    (folder / name / MANIFEST_FILE).write_bytes(msgspec.json.encode(manifest))
    return folder / name


def biased_ecg(folder, label, log_odds=100.0):
    """The shipped ECG model, with one beat class made more or less likely."""
    onnx = pytest.importorskip("onnx")
    model = onnx.load(find_model("ecg") / "beats.onnx")
    graph = model.graph
    for node in graph.node:
        node.output[:] = ["plain" if name == "classes" else name for name in node.output]
    bias = [log_odds * (each == label) for each in "NSVFQ"]
    graph.initializer.append(onnx.helper.make_tensor("added", onnx.TensorProto.FLOAT, [len(bias)], bias))
    graph.node.append(onnx.helper.make_node("Add", ["plain", "added"], ["classes"]))
    return altered("ecg", folder, graphs={"beats": model.SerializeToString()})


def zipped(folder):
    """A folder as a file manager zips it."""
    content = BytesIO()
    with ZipFile(content, "w") as archive:
        for path in folder.iterdir():
            archive.write(path, f"{folder.name}/{path.name}")
    return content.getvalue()


def store(cloud, folder):
    """Put a model in the database without the seconds that its trial takes, and give its version."""
    package = pack(folder)
    version = registry.Version(
        ModelName(folder.name), package.version, cloud.clock(), "test", 1.0, package.card
    )
    with cloud.services.database.write() as connection:
        registry.add(connection, version, package.content)
    return package.version
