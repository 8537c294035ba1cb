"""Turn trained networks into a model folder."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import onnx
import torch
from torch import Tensor, nn

from heartward_analysis.model_folder import (
    CARD_FILE,
    MANIFEST_FILE,
    Manifest,
    checksum,
    open_session,
    version_of,
)
from heartward_shared.errors import HeartwardError

# Reordered float32 sums differ by far less than this; a wrong operator differs by far more.
PARITY_TOLERANCE = 2e-3


def export_graph(
    network: nn.Module,
    example: Mapping[str, Tensor],
    outputs: Sequence[str],
    *,
    free_axes: Mapping[str, Sequence[int]] | None = None,
) -> bytes:
    """Export a network to ONNX, and check that onnxruntime gives torch's results on the example.

    Args:
        network: What to export.
        example: Realistic inputs by name, in the order of `forward`. Each free axis needs a size over 1.
        outputs: A name for each output.
        free_axes: By input, the axes whose size may vary. The default is the first, the batch.
    """
    network.eval()
    # It would list the torchvision operators that it lacks, at every export.
    logging.getLogger("torch.onnx._internal.exporter._registration").setLevel(logging.ERROR)
    arguments = tuple(example.values())
    shapes: Any = torch.export.ShapesCollection()  # type: ignore[no-untyped-call]
    for name, tensor in example.items():
        shapes[tensor] = dict.fromkeys((free_axes or {}).get(name, [0]), torch.export.Dim.DYNAMIC)
    with warnings.catch_warnings():
        # The exporter warns about torch's own internals.
        warnings.simplefilter("ignore", FutureWarning)
        warnings.filterwarnings("ignore", "The tensor attributes .*_flat_weights|The .grad attribute")
        program = torch.onnx.export(
            network,
            arguments,
            input_names=list(example),
            output_names=list(outputs),
            dynamic_shapes=shapes.dynamic_shapes(network, arguments),
            verbose=False,
        )
    assert program is not None
    graph = _without_metadata(program.model_proto)
    check_parity(graph, network, example)
    return graph


def check_parity(graph: bytes, network: nn.Module, example: Mapping[str, Tensor]) -> None:
    """Refuse a graph whose outputs differ from the network's."""
    with torch.no_grad():
        wanted = network(*example.values())
    given = open_session(graph).run(None, {name: value.numpy() for name, value in example.items()})
    for torch_output, onnx_output in zip(
        [wanted] if isinstance(wanted, Tensor) else wanted, given, strict=True
    ):
        if not np.allclose(onnx_output, torch_output.numpy(), rtol=PARITY_TOLERANCE, atol=PARITY_TOLERANCE):
            worst = np.abs(onnx_output - torch_output.numpy()).max()
            raise HeartwardError(f"the exported graph differs from the network by up to {worst:.3g}")


def write_model(folder: Path, graphs: Mapping[str, bytes], settings: Mapping[str, Any]) -> None:
    """Write graphs by name (`MAIN_GRAPH` for a single one) and their manifest, versioned by content."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, graph in graphs.items():
        (folder / f"{name}.onnx").write_bytes(graph)
    checksums = {name: checksum(graph) for name, graph in graphs.items()}
    version = version_of(checksums, settings)
    manifest = msgspec.json.encode(Manifest(version, checksums, dict(settings)))
    (folder / MANIFEST_FILE).write_bytes(msgspec.json.format(manifest) + b"\n")


def write_card(folder: Path, markdown: str) -> None:
    """Write a model's card: its data, split, figures and known failures."""
    (folder / CARD_FILE).write_text(markdown, encoding="utf-8")


def _without_metadata(model: onnx.ModelProto) -> bytes:
    """Drop the exporter's notes, which hold stack traces with the trainer's own paths."""
    graph = model.graph
    part: Any
    for part in [
        model,
        graph,
        *graph.node,
        *graph.input,
        *graph.output,
        *graph.value_info,
        *graph.initializer,
    ]:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    content: bytes = model.SerializeToString()
    return content
