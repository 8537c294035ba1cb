"""The training loop that every network shares."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor, nn

from heartward_shared.errors import HeartwardError

_LOG = logging.getLogger(__name__)

# The rate climbs for this share of the steps, while Adam's moments are still poor, then falls as a cosine.
WARM_UP_SHARE = 0.05
# One batch of artefacts must not undo the steps before it.
MAX_GRADIENT_NORM = 2.0
# How many times a run logs its loss and saves its checkpoint.
REPORTS = 20


def training_device() -> torch.device:
    """The GPU when there is one, else the CPU."""
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


class DivergedError(HeartwardError):
    """The loss is no longer a number."""


@contextmanager
def _without_denormals() -> Iterator[None]:
    """The tiny gradients of a network that is nearly right slow a CPU many times over."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@_without_denormals()
def fit(
    network: nn.Module,
    batch_loss: Callable[[int], Tensor],
    *,
    steps: int,
    learning_rate: float = 3e-3,
    weight_decay: float = 0.01,
    optimiser: torch.optim.Optimizer | None = None,
    bfloat16: bool = False,
    checkpoint: Path | None = None,
    on_report: Callable[[int], None] | None = None,
) -> float:
    """Train a network, leave it in evaluation mode, and give the mean loss of its last steps.

    Args:
        network: What to train, on whichever device holds it.
        batch_loss: Draws the batch of the given step, runs the network and gives the loss.
        steps: How many batches to learn from.
        learning_rate: The peak rate of the default optimiser, AdamW.
        weight_decay: The default optimiser's decay.
        optimiser: Another optimiser; its own rate is the peak.
        bfloat16: Run `batch_loss` in mixed precision.
        checkpoint: A file from which an interrupted run resumes. It is removed at the end.
        on_report: Called with the steps done, `REPORTS` times, while the network is in evaluation mode.
    """
    device = next(network.parameters()).device
    optimiser = optimiser or torch.optim.AdamW(
        network.parameters(), learning_rate, weight_decay=weight_decay, fused=True
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: _rate_share(step / steps, steps))
    parts: dict[str, nn.Module | torch.optim.Optimizer | torch.optim.lr_scheduler.LRScheduler]
    parts = {"network": network, "optimiser": optimiser, "schedule": schedule}
    if checkpoint is not None and checkpoint.exists():
        for name, state in torch.load(checkpoint, map_location=device).items():
            parts[name].load_state_dict(state)
    network.train()
    losses: list[float] = []
    mean_loss, started_s = math.nan, time.process_time()
    for step in range(schedule.last_epoch, steps):
        with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
            loss = batch_loss(step)
        losses.append(loss.item())
        if not math.isfinite(losses[-1]):
            raise DivergedError(f"training diverged at step {step}: the loss is {losses[-1]}")
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM)
        optimiser.step()
        schedule.step()
        if (step + 1) % math.ceil(steps / REPORTS) == 0 or step + 1 == steps:
            mean_loss, losses = sum(losses) / len(losses), []
            spent_s = time.process_time() - started_s
            _LOG.info("step %d of %d: loss %.4f after %.0f core-seconds", step + 1, steps, mean_loss, spent_s)
            if checkpoint is not None:
                _save({name: part.state_dict() for name, part in parts.items()}, checkpoint)
            if on_report is not None:
                network.eval()
                on_report(step + 1)
                network.train()
    if checkpoint is not None:
        checkpoint.unlink(missing_ok=True)
    network.eval()
    return mean_loss


def _rate_share(progress: float, steps: int) -> float:
    return min(1.0, (progress + 1 / steps) / WARM_UP_SHARE) * (1 + math.cos(math.pi * progress)) / 2


def _save(state: object, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    torch.save(state, partial)
    partial.replace(path)
