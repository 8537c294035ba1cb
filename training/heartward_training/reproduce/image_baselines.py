"""The papers' large image networks, from timm: pretrained, frozen, and given a new last layer."""

from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn import functional

from heartward_shared.errors import HeartwardError
from heartward_training.loop import training_device
from heartward_training.recipes.examples import Examples, Probabilities
from heartward_training.recipes.training import outputs
from heartward_training.reproduce.baselines import classic
from heartward_training.reproduce.scoring import Learner

# There are more features than examples, so the last layer is held back hard.
INVERSE_PENALTY = 0.01
# A drawn ECG: each lead's band of rows, the samples in a column, and the scale.
LEAD_ROWS, COLUMN_SAMPLES, ROWS_PER_MV = 18, 4, 8

# From a batch of signals, gives `[example, view, colour, row, column]` between 0 and 1.
Painter = Callable[[Tensor], Tensor]


def require_timm() -> None:
    """Refuse before any work is done if the image networks cannot be loaded."""
    if not (find_spec("timm") and find_spec("torchvision")):
        raise HeartwardError("--large and --timm need their extra: pip install '.[rcnn]' in the checkout")


def transferred(name: str, paint: Painter) -> Learner:
    """Fit a last layer on what a pretrained network sees. Its weights are fetched now, not when it learns."""
    import timm

    try:
        network = timm.create_model(name, pretrained=True, num_classes=0).eval().to(training_device())
    except (OSError, RuntimeError) as error:
        raise HeartwardError(f"cannot load timm's {name}: {str(error).splitlines()[0]}") from error
    mean, spread = (
        torch.tensor(timm.data.resolve_model_data_config(network)[key], device=training_device())[
            :, None, None
        ]
        for key in ("mean", "std")
    )

    def see(signals: Tensor) -> Tensor:
        pictures = (paint(signals).flatten(0, 1) - mean) / spread
        seen: Tensor = network(pictures.contiguous(memory_format=torch.channels_last))
        return seen.reshape(len(signals), -1)

    def learn(train: Examples, test: Examples) -> Probabilities:
        last_layer = classic(lambda _: LogisticRegression(C=INVERSE_PENALTY))
        return last_layer(*(replace(part, table=outputs(see, part.signals)) for part in (train, test)))

    return learn


def paint_leads(millivolts: Tensor) -> Tensor:
    """Draw the leads one above the other, black on white."""
    heights = -ROWS_PER_MV * (millivolts - millivolts.median(2, keepdim=True).values)
    heights = heights + LEAD_ROWS * (torch.arange(heights.shape[1], device=heights.device)[:, None] + 0.5)
    # A column spans its own samples and the next one, so that the line is unbroken.
    top, bottom = (
        sign * functional.max_pool1d(sign * heights, COLUMN_SAMPLES + 1, COLUMN_SAMPLES)[:, :, None]
        for sign in (-1, 1)
    )
    rows = torch.arange(LEAD_ROWS * heights.shape[1], device=heights.device)[:, None]
    ink = (torch.minimum(rows - top, bottom - rows) + 1).clamp(0, 1).amax(1)
    return (1 - ink)[:, None, None].expand(-1, 1, 3, -1, -1)


def paint_echo(frames: Tensor) -> Tensor:
    """Give each view's end diastole, end systole and their mean as a picture's colours."""
    grey = frames.float() / np.iinfo(np.uint8).max
    return torch.cat([grey, grey.mean(2, keepdim=True)], 2)
