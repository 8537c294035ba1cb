"""Random changes of probe position and machine settings, and pictures that show no heart."""

import math

import torch
from torch import Tensor
from torch.nn import functional

MIRRORED_SHARE = 0.15  # some labs show the left ventricle on the left
BLURRED_SHARE = 0.25  # speckle filters and video compression
DARKENED_SHARE = 0.3  # most machines show blood as black, where CAMUS shows it grey
MAX_BLACK_LEVEL = 0.45
HEARTLESS_SHARE = 0.05  # enough to learn to outline nothing, without costing accuracy
MAX_TURN_RADIANS = math.radians(14)
MAX_LOG_ZOOM = 0.2
MAX_LOG_STRETCH = 0.12
MAX_SHIFT = 0.13  # in half widths
WARP_SPREAD = 0.03  # in half widths


def _uniform(limit: float, *shape: int) -> Tensor:
    return (torch.rand(shape) * 2 - 1) * limit


def _smooth(coarse: Tensor, size: int) -> Tensor:
    return functional.interpolate(coarse, size=(size, size), mode="bilinear")


def _sampling_field(count: int) -> Tensor:
    """Draw, for each view, where a coarse grid of output points lies in the source picture."""
    turn = _uniform(MAX_TURN_RADIANS, count)
    zoom = _uniform(MAX_LOG_ZOOM, count).exp()
    width = zoom * _uniform(MAX_LOG_STRETCH, count).exp()
    width = torch.where(torch.rand(count) < MIRRORED_SHARE, -width, width)
    shift = _uniform(MAX_SHIFT, 2, count)
    affine = torch.stack(
        [width * turn.cos(), -zoom * turn.sin(), shift[0], width * turn.sin(), zoom * turn.cos(), shift[1]], 1
    )
    grid = functional.affine_grid(affine.view(count, 2, 3), [count, 1, 5, 5], align_corners=True)
    return (grid + WARP_SPREAD * torch.randn_like(grid)).permute(0, 3, 1, 2).contiguous()


def _resample(pictures: Tensor, field: Tensor, size: int) -> Tensor:
    # The field's corner points are the picture's outer edges, half a pixel beyond the outermost centres.
    steps = (torch.arange(size) + 0.5) / size * (field.shape[-1] - 1)
    weights = (1 - (steps[:, None] - torch.arange(field.shape[-1])).abs()).clamp(min=0)
    grid = (weights @ field @ weights.T).permute(0, 2, 3, 1)
    return functional.grid_sample(pictures, grid, align_corners=False)


def _retune(frames: Tensor) -> Tensor:
    """Change sharpness, grey curve, black level and gain as a machine's knobs would."""
    count, _, _, size = frames.shape
    blurred = torch.rand(count) < BLURRED_SHARE
    if blurred.any():
        frames[blurred] = _smooth(_smooth(frames[blurred], int(size * (0.4 + 0.3 * torch.rand(())))), size)
    curve = _uniform(0.8, count, 1, 1, 1).exp()
    frames = frames / (frames + curve * (1 - frames))
    darkened = torch.rand(count, 1, 1, 1) < DARKENED_SHARE
    black_level = darkened * torch.rand(count, 1, 1, 1) * 2 * frames.mean((1, 2, 3), keepdim=True)
    black_level = black_level.clamp(max=MAX_BLACK_LEVEL)
    gain = _smooth((_uniform(0.3, count, 1, 1, 1) + _uniform(0.35, count, 1, 4, 4)).exp(), size)
    return ((frames - black_level) * gain).clamp(0, 1)


def _heartless(pair: Tensor) -> Tensor:
    """Fill a view's sector with blotches, or with its own tissue turned on its side or head."""
    size = pair.shape[-1]
    inside = pair.amax(0) > 0.02
    if torch.rand(()) < 0.4:
        return pair.rot90(int(torch.randint(1, 4, ())), (1, 2)) * inside
    blotches = sum(
        torch.rand(()) * _smooth(torch.randn(1, 2, cells, cells), size)[0] for cells in (6, 14, 40)
    )
    return (0.35 + 0.25 * (blotches + torch.rand(()) * torch.randn_like(pair))).clamp(0, 1) * inside


def augment(frames: Tensor, regions: Tensor, frame_size: int, region_size: int) -> tuple[Tensor, Tensor]:
    """Give altered copies of views: frames (n, 2, h, w) and their region maps (n, maps, h, w), as bytes.

    Both frames of a view get the same change, so the motion between them stays the heart's own.
    """
    frames, regions = frames / 255, regions / 255
    for view in (torch.rand(len(frames)) < HEARTLESS_SHARE).nonzero().flatten():
        frames[view], regions[view] = _heartless(frames[view]), 0
    field = _sampling_field(len(frames))
    return _retune(_resample(frames, field, frame_size)), _resample(regions, field, region_size)
