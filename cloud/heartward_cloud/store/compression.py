"""Lossless compression of ECG counts. All arithmetic wraps in their own width, so every value comes back.

Between beats a sample is best predicted by the one before, and inside a QRS by the slope before. The two
kinds of error are coded apart, since they differ tenfold in size.
"""

import numpy as np
import zstandard
from msgspec import Struct
from numpy.typing import NDArray

# Prediction errors are close to noise, where a short repeat costs more bits than the bytes it stands for.
# So zstd looks as little as it can, which still finds a flat line, and is left with its Huffman coder.
_FEW_REPEATS = zstandard.ZstdCompressionParameters(
    strategy=zstandard.STRATEGY_FAST, min_match=7, hash_log=6, chain_log=6, search_log=1, window_log=17
)
# A run of this many samples is steep if its mean step is over the limit. Both were chosen on MIT-BIH DS1.
RUN_SAMPLES = 8
STEEP_COUNTS = 6

Counts = NDArray[np.signedinteger]


class CompressedCounts(Struct, array_like=True):
    """A bit for each run that is steep, and the errors of the flat and the steep runs by byte plane."""

    steep_runs: bytes
    flat: list[bytes]
    steep: list[bytes]


def compress_counts(counts: Counts) -> CompressedCounts:
    """Compress one or more little-endian counts."""
    zero = counts.dtype.type(0)
    steps = np.diff(counts, prepend=zero)
    sizes = np.add.reduceat(np.abs(steps, dtype=np.float32), np.arange(0, len(steps), RUN_SAMPLES))
    steep_runs = sizes > STEEP_COUNTS * RUN_SAMPLES
    steep = steep_runs.repeat(RUN_SAMPLES)[: len(steps)]
    compress = zstandard.ZstdCompressor(compression_params=_FEW_REPEATS).compress
    return CompressedCounts(
        compress(np.packbits(steep_runs).tobytes()),
        list(map(compress, _planes(steps[~steep]))),
        list(map(compress, _planes(np.diff(steps, prepend=zero)[steep]))),
    )


def expand_counts(compressed: CompressedCounts) -> Counts:
    """Undo `compress_counts`."""
    flat_errors, steep_errors = _errors(compressed.flat), _errors(compressed.steep)
    errors = np.empty(len(flat_errors) + len(steep_errors), flat_errors.dtype)
    steep = np.unpackbits(_expanded(compressed.steep_runs)).view(bool).repeat(RUN_SAMPLES)[: len(errors)]
    errors[~steep], errors[steep] = flat_errors, steep_errors
    # A step is the sum of the errors from the last flat sample on.
    last_flat = np.maximum.accumulate(np.where(steep, 0, np.arange(len(errors))))
    sums = errors.cumsum(dtype=errors.dtype)
    counts: Counts = (sums - (sums - errors)[last_flat]).cumsum(dtype=errors.dtype)
    return counts


def _planes(errors: Counts) -> list[bytes]:
    folded = (errors << 1) ^ (errors >> (8 * errors.itemsize - 1))
    planes = folded.view(np.uint8).reshape(-1, errors.itemsize).T
    return [plane.tobytes() for plane in planes]


def _errors(planes: list[bytes]) -> Counts:
    folded = np.stack(list(map(_expanded, planes)), axis=1).ravel().view(f"<u{len(planes)}")
    errors: Counts = ((folded >> 1) ^ -(folded & 1)).view(f"<i{len(planes)}")
    return errors


def _expanded(compressed: bytes) -> NDArray[np.uint8]:
    return np.frombuffer(zstandard.decompress(compressed), np.uint8)
