"""Store a graph's weights in 8 bits, a quarter of their size. It still computes in 32."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

MIN_WEIGHT_COUNT = 2048  # smaller tensors save little, and include the sensitive first and last layers
LARGEST_CODE = 127


def compact_weights(graph: bytes) -> bytes:
    """Round each large kernel to 8 bits, scaled by output channel. onnxruntime unpacks them on loading."""
    model = onnx.load_from_string(graph)
    kernels = {node.input[1] for node in model.graph.node if node.op_type in ("Conv", "Gemm")}
    for tensor in list(model.graph.initializer):
        weights, name = numpy_helper.to_array(tensor), tensor.name
        if name not in kernels or weights.size < MIN_WEIGHT_COUNT:
            continue
        largest = np.abs(weights).max(tuple(range(1, weights.ndim)), keepdims=True)
        scale = np.where(largest > 0, largest / LARGEST_CODE, 1).astype(np.float32)
        tensor.CopyFrom(numpy_helper.from_array((weights / scale).round().astype(np.int8), f"{name}.codes"))
        model.graph.initializer.append(numpy_helper.from_array(scale, f"{name}.scale"))
        model.graph.node.insert(0, helper.make_node("Mul", [f"{name}.float", f"{name}.scale"], [name]))
        model.graph.node.insert(
            0, helper.make_node("Cast", [f"{name}.codes"], [f"{name}.float"], to=onnx.TensorProto.FLOAT)
        )
    content: bytes = model.SerializeToString()
    return content
