"""Write the wave network as a graph of 8-bit integers, which runs about three times as fast.

Every scale is fixed here, and integer sums are exact, so neither batch nor chunk size changes a result.
"""

from dataclasses import dataclass

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from heartward_analysis.ecg.layout import FRAME_RATE_HZ, FRAME_SAMPLES, RATE_HZ, ZERO_CODE, Floats
from heartward_analysis.model_folder import open_session
from heartward_shared.errors import HeartwardError
from heartward_training.ecg.wave_network import BLOCKS, SECOND_CHANNELS, Taps, WaveNetwork

MAX_CODE = 255
# Weights keep to 7 bits, since processors without VNNI add pairs of products in 16.
MAX_WEIGHT = 63
# This share of each channel's activations may be clipped.
CLIPPED_SHARE = 3e-4
# Added to the variances of a layer's inputs, as a share, since some inputs nearly repeat others.
DAMPING = 0.01
# Rounding moves a logit by far less than this on average; a wrong operator moves it by far more.
MAX_MEAN_ERROR = 0.5
# ONNX's own integer convolution takes channels first, and onnxruntime's also takes them last.
_RUNTIME = "com.microsoft"
_TIME_AXIS = 2


@dataclass(frozen=True, slots=True)
class _Codes:
    """A tensor of `[1, stream, frame, channel]` that stands for `(code - zero) * step * sizes[channel]`."""

    name: str
    step: float
    zero: int
    sizes: Floats


def quantised_graph(network: WaveNetwork, levelled: Floats) -> bytes:
    """The network's graph, with ranges that suit the examples `levelled[stream, second, sample]`."""
    seen = _activations(network, levelled)
    graph, pasts = _Graph(seen), network.start(len(levelled))
    _write_network(graph, network, seen)
    content = graph.serialised()
    blanks = {
        name: np.full(past.shape, ZERO_CODE, np.uint8) if coded else past.numpy()
        for (name, coded), past in zip(graph.pasts.items(), pasts, strict=True)
    }
    given = open_session(content).run(["frames", "seconds"], {"levelled": levelled, **blanks})
    for head, rounded in zip((network.frame_head, network.second_head), given, strict=True):
        exact = seen[head][1]
        if not (error := np.abs(exact - rounded.reshape(exact.shape)).mean()) < MAX_MEAN_ERROR:
            raise HeartwardError(f"the quantised graph differs from the network by {error:.3g} on average")
    return content


def _activations(network: WaveNetwork, levelled: Floats) -> dict[nn.Module, tuple[Floats, Floats]]:
    """Each linear layer's inputs and outputs, as `[example, channel]`."""
    seen = {}

    def keep(layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        seen[layer] = (inputs[0].flatten(0, -2).numpy(), output.flatten(0, -2).numpy())

    hooks = [one.register_forward_hook(keep) for one in network.modules() if isinstance(one, nn.Linear)]
    with torch.no_grad():
        network(torch.from_numpy(levelled), *network.start(len(levelled)))
    for hook in hooks:
        hook.remove()
    return seen


def _reach(values: Floats) -> Floats:
    """How far each channel goes. One that hardly moves is still given a range."""
    reach = np.quantile(values, 1 - CLIPPED_SHARE, axis=0)
    return np.asarray(np.maximum(reach, reach.max() / 20), np.float32)


def _rounded(weight: Floats, inputs: Floats) -> Floats:
    """Round one input's weights at a time, and let the inputs still to come make up for the error."""
    covariance = np.cov(inputs.T)
    covariance += DAMPING * covariance.diagonal().mean() * np.eye(len(covariance))
    spread, weight = np.linalg.cholesky(np.linalg.inv(covariance)).T, weight.copy()
    for column, row in enumerate(spread):
        whole = weight[:, column].round().clip(-MAX_WEIGHT, MAX_WEIGHT)
        weight -= np.outer((weight[:, column] - whole) / row[column], row)
    return weight.round()


def _write_network(
    graph: "_Graph", network: WaveNetwork, seen: dict[nn.Module, tuple[Floats, Floats]]
) -> None:
    """Follow `WaveNetwork.forward`. The first and last layers are small and sensitive, and stay as floats."""
    taps = [block for block in network.blocks if isinstance(block, Taps)]
    width = network.stem_mix.out_features
    streams = [seen[block.linear][0][:, -width:] for block in taps] + [seen[network.pool][0]]
    reaches = [_reach(np.abs(stream)) for stream in streams]
    # A sum needs the same sizes on both sides, so the whole residual stream shares them.
    sizes = np.max([reach / reach.mean() for reach in reaches], axis=0)
    steps = [float((reach / sizes).max()) / (MAX_CODE - ZERO_CODE) for reach in reaches]

    samples = graph.reshape("levelled", 0, -1, FRAME_SAMPLES)
    stream = graph.convolve(graph.encode(network.stem, samples), network.stem_mix, like=(steps[0], sizes))
    for block, mix, (spacing, ahead), step in zip(taps, network.mixes, BLOCKS, steps[1:], strict=True):
        joined = graph.join(stream, block)
        hidden = graph.convolve(joined, block.linear, spacing=spacing)
        change_step = float((_reach(np.abs(seen[mix][1])) / sizes).max()) / (MAX_CODE - ZERO_CODE)
        change = graph.convolve(hidden, mix, like=(change_step, sizes))
        kept = graph.slice(joined.name, spacing, -spacing, _TIME_AXIS) if ahead else stream.name
        stream = graph.add(_Codes(kept, stream.step, ZERO_CODE, sizes), change, step)

    hidden = graph.convolve(stream, network.frame_hidden)
    graph.output("frames", graph.linear(graph.decode(hidden), network.frame_head, in_sizes=hidden.sizes))
    hidden = graph.convolve(stream, network.pool)
    by_second = graph.reshape(graph.decode(hidden), 0, -1, FRAME_RATE_HZ, SECOND_CHANNELS)
    means = graph.node("ReduceMean", by_second, graph.constant([_TIME_AXIS]), keepdims=0)
    pooled = graph.taps(graph.node("Mul", means, graph.constant(hidden.sizes)), network.seconds)
    judged = graph.node("Relu", graph.linear(pooled, network.seconds.linear))
    graph.output("seconds", graph.linear(judged, network.second_head))


class _Graph:
    """Collects nodes. Each method adds some, and gives their result."""

    def __init__(self, seen: dict[nn.Module, tuple[Floats, Floats]]) -> None:
        self._seen = seen
        self._graph = helper.make_graph([], "waves", [], [])
        self._input("levelled", TensorProto.FLOAT, "second", RATE_HZ)
        self._new_pasts: list[tuple[str, str, int]] = []
        # Whether each past holds codes.
        self.pasts: dict[str, bool] = {}

    def serialised(self) -> bytes:
        """Close the graph with the next call's pasts."""
        for name, source, kind in self._new_pasts:
            self.output(name, source, kind)
        operators = [helper.make_opsetid("", 20), helper.make_opsetid(_RUNTIME, 1)]
        content: bytes = helper.make_model(
            self._graph, opset_imports=operators, ir_version=10
        ).SerializeToString()
        return content

    def node(self, operator: str, *inputs: str, **attributes: object) -> str:
        """Any operator with one output."""
        name = f"{operator}_{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(operator, inputs, [name], **attributes))  # type: ignore[arg-type]
        return name

    def constant(self, value: np.ndarray | np.generic | list[int]) -> str:
        """A tensor that is stored in the graph."""
        name = f"constant_{len(self._graph.initializer)}"
        array = np.array(value, np.int64) if isinstance(value, list) else np.array(value)
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def output(self, name: str, source: str, kind: int = TensorProto.FLOAT) -> None:
        """Name a result of three axes."""
        self._graph.node.append(helper.make_node("Identity", [source], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, kind, [None] * 3))

    def reshape(self, source: str, *shape: int) -> str:
        """A 0 keeps an axis's size."""
        return self.node("Reshape", source, self.constant(list(shape)))

    def slice(self, source: str, start: int, end: int | None, axis: int) -> str:
        """Like `[start:end]` along an axis."""
        bounds = (start, np.iinfo(np.int64).max if end is None else end, axis)
        return self.node("Slice", source, *(self.constant([bound]) for bound in bounds))

    def linear(self, source: str, layer: nn.Linear, in_sizes: Floats | None = None) -> str:
        """A layer in floats."""
        weight, bias = _parameters(layer)
        product = self.node(
            "MatMul", source, self.constant((weight if in_sizes is None else weight * in_sizes).T)
        )
        return self.node("Add", product, self.constant(bias))

    def taps(self, source: str, layer: Taps) -> str:
        """Floats at each of a layer's taps, side by side."""
        reach = layer.past_shape[0]
        joined = self.node("Concat", self._past(layer, coded=False), source, axis=1)
        self._keep(self.slice(joined, -reach, None, 1), TensorProto.FLOAT)
        earlier = [self.slice(joined, start, start - reach, 1) for start in layer.starts[:-1]]
        return self.node("Concat", *earlier, source, axis=2)

    def encode(self, layer: Taps, source: str) -> _Codes:
        """A layer in floats whose result is rectified into codes."""
        (weight, bias), sizes = _parameters(layer.linear), _reach(self._seen[layer.linear][1].clip(0))
        product = self.node("MatMul", self.taps(source, layer), self.constant(weight.T / sizes))
        scaled = self.node("Add", product, self.constant(bias / sizes))
        codes = self.node("QuantizeLinear", scaled, *self._scale(1 / MAX_CODE, 0))
        return _Codes(self.node("Unsqueeze", codes, self.constant([0])), 1 / MAX_CODE, 0, sizes)

    def decode(self, codes: _Codes) -> str:
        """Floats of `[stream, frame, channel]`, which have still to be multiplied by the sizes."""
        squeezed = self.node("Squeeze", codes.name, self.constant([0]))
        return self.node("DequantizeLinear", squeezed, *self._scale(codes.step, codes.zero))

    def join(self, codes: _Codes, layer: Taps) -> _Codes:
        """Codes with the layer's past before them."""
        past = self.node("Unsqueeze", self._past(layer, coded=True), self.constant([0]))
        joined = self.node("Concat", past, codes.name, axis=_TIME_AXIS)
        kept = self.slice(joined, -layer.past_shape[0], None, _TIME_AXIS)
        self._keep(self.node("Squeeze", kept, self.constant([0])), TensorProto.UINT8)
        return _Codes(joined, codes.step, codes.zero, codes.sizes)

    def convolve(
        self, codes: _Codes, layer: nn.Module, *, spacing: int = 1, like: tuple[float, Floats] | None = None
    ) -> _Codes:
        """A layer in integers. Its result is rectified, unless `like` gives it a signed step and sizes."""
        (weight, bias), (inputs, outputs) = _parameters(layer), self._seen[layer]
        step, sizes = like or (1 / MAX_CODE, _reach(outputs.clip(0)))
        zero, channels = ZERO_CODE if like else 0, len(codes.sizes)
        in_sizes = np.tile(codes.sizes, weight.shape[1] // channels)
        weight = weight * in_sizes / sizes[:, None]
        weight_steps = np.abs(weight).max(axis=1) / MAX_WEIGHT
        rounded = _rounded(weight / weight_steps[:, None], inputs / in_sizes)
        # The bias takes up what rounding would add to the mean.
        bias = bias / sizes + (weight - rounded * weight_steps[:, None]) @ (inputs.mean(axis=0) / in_sizes)
        kernel = rounded.reshape(len(weight), 1, -1, channels).transpose(0, 3, 1, 2)
        name = self.node(
            "QLinearConv",
            codes.name,
            *self._scale(codes.step, codes.zero),
            self.constant(kernel.astype(np.int8)),
            self.constant(weight_steps),
            self.constant(np.int8(0)),
            *self._scale(step, zero),
            self.constant(np.round(bias / (weight_steps * codes.step)).astype(np.int32)),
            dilations=[1, spacing],
            channels_last=1,
            domain=_RUNTIME,
        )
        return _Codes(name, step, zero, sizes)

    def add(self, first: _Codes, second: _Codes, step: float) -> _Codes:
        """The sum of codes that have the same sizes."""
        sides = [name for side in (first, second) for name in (side.name, *self._scale(side.step, side.zero))]
        name = self.node("QLinearAdd", *sides, *self._scale(step, ZERO_CODE), domain=_RUNTIME)
        return _Codes(name, step, ZERO_CODE, first.sizes)

    def _scale(self, step: float, zero: int) -> tuple[str, str]:
        return self.constant(np.float32(step)), self.constant(np.uint8(zero))

    def _input(self, name: str, kind: int, *shape: int | str) -> None:
        self._graph.input.append(helper.make_tensor_value_info(name, kind, ["stream", *shape]))

    def _past(self, layer: Taps, *, coded: bool) -> str:
        name = f"past_{len(self.pasts)}"
        self._input(name, TensorProto.UINT8 if coded else TensorProto.FLOAT, *layer.past_shape)
        self.pasts[name] = coded
        return name

    def _keep(self, source: str, kind: int) -> None:
        self._new_pasts.append((f"new_past_{len(self._new_pasts)}", source, kind))


def _parameters(layer: nn.Module) -> tuple[Floats, Floats]:
    assert isinstance(layer, nn.Linear)
    weight = layer.weight.detach().numpy()
    return weight, np.zeros(len(weight), np.float32) if layer.bias is None else layer.bias.detach().numpy()
