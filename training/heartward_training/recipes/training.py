"""Train one of the papers' networks with the shared loop, on the GPU when there is one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit
from torch import Tensor, nn
from torch.nn import functional

from heartward_training.loop import fit, training_device
from heartward_training.optimisers.space import Choice, Real, Settings, Space
from heartward_training.recipes.autoencoder import StackedAutoencoder
from heartward_training.recipes.catalogue import Architecture
from heartward_training.recipes.examples import Examples, Probabilities
from heartward_training.recipes.layers import Windowed

TRAINING_SPACE: Space = {
    "learning_rate": Real(1e-3, 3e-2, log=True),
    "weight_decay": Real(1e-3, 0.3, log=True),
}
# The papers' own rate.
TRAINING_DEFAULTS: Settings = {"learning_rate": 0.01, "weight_decay": 0.05}
# An example that is classed rightly keeps this much of the chance of a wrong one, so it is not forgotten.
EASY_CHANCE = 0.02
# Drawing by chance costs a pass over all examples, so it is done for this many batches at once.
BATCHES_PER_DRAW = 8
# Enough values in a batch to keep a core busy, and few enough to stay in its cache.
PREDICTED_VALUES = 250_000
# Each autoencoder layer is pretrained for this share of the steps of fine-tuning.
PRETRAINING_SHARE = 0.25

# Sees the network, and the steps done, a few times during training.
Watcher = Callable[[nn.Module, int], None]


@dataclass(frozen=True, slots=True)
class Regime:
    """How batches are drawn and varied.

    Attributes:
        batch: Examples in a batch.
        window: Learn from windows of this many samples, cut anywhere, and average over windows to predict.
        gain_spread: The spread of each channel's random gain.
        noise: The spread of added noise, as a share of each value's spread over the examples.
        flips: Invert half of the examples, where a lead's direction means nothing.
        mines: Draw an example the more often, the more wrongly it was last classed.
    """

    batch: int
    window: int | None = None
    gain_spread: float = 0.0
    noise: float = 0.0
    flips: bool = False
    mines: bool = False


class Batches:
    """Draws a regime's batches on the training device."""

    def __init__(self, examples: Examples, regime: Regime) -> None:
        self._regime = regime
        self._signals = torch.as_tensor(examples.signals, device=training_device())
        self._labels = torch.as_tensor(examples.labels, device=training_device()).float()
        self._noise = regime.noise * self._signals.std(0) if regime.noise else None
        self._chances = torch.ones_like(self._labels[:, 0])
        self._waiting: list[Tensor] = []

    def draw(self) -> tuple[Tensor, Tensor]:
        """Give a batch's rows and its varied signals."""
        if not self._waiting:
            rows = torch.multinomial(self._chances, BATCHES_PER_DRAW * self._regime.batch, replacement=True)
            self._waiting = list(rows.chunk(BATCHES_PER_DRAW))
        rows = self._waiting.pop()
        signals = self._signals[rows]
        gain = 1 + self._regime.gain_spread * torch.randn_like(signals[:, :, :1])
        if self._regime.flips:
            gain = gain * torch.randn_like(gain).sign()
        if self._noise is not None:
            signals = signals + self._noise * torch.randn_like(signals)
        return rows, signals * gain

    def loss(self, network: nn.Module) -> Tensor:
        """The cross-entropy of the next batch."""
        rows, signals = self.draw()
        logits, labels = network(signals), self._labels[rows]
        if self._regime.mines:
            self._chances[rows] = (logits.detach().sigmoid() - labels).abs().amax(1) + EASY_CHANCE
        return functional.binary_cross_entropy_with_logits(logits, labels)


@dataclass(frozen=True, slots=True)
class Recipe:
    """The architectures that a search chooses among, which share one space, and how they learn."""

    architectures: Mapping[str, Architecture]
    regime: Regime

    @property
    def space(self) -> Space:
        """All that a search may vary."""
        names = tuple(self.architectures)
        choice = {"architecture": Choice(names)} if len(names) > 1 else {}
        return {**choice, **self.architectures[names[0]].space, **TRAINING_SPACE}

    @property
    def starts(self) -> list[Settings]:
        """The default settings of each architecture."""
        every = [
            {"architecture": name} | architecture.defaults | TRAINING_DEFAULTS
            for name, architecture in self.architectures.items()
        ]
        return [{key: value for key, value in start.items() if key in self.space} for start in every]

    def architecture_of(self, settings: Settings) -> str:
        """The name of the architecture that some settings build."""
        name: str = settings.get("architecture", next(iter(self.architectures)))
        return name

    def train(
        self, settings: Settings, examples: Examples, steps: int, seed: int = 0, watch: Watcher | None = None
    ) -> nn.Module:
        """Build a network and train it."""
        torch.manual_seed(seed)
        batches = Batches(examples, self.regime)
        network = self._prepare(settings, examples, batches, steps)
        fit(
            network,
            lambda step: batches.loss(network),
            steps=steps,
            learning_rate=settings["learning_rate"],
            weight_decay=settings["weight_decay"],
            on_report=None if watch is None else lambda step: watch(network, step),
        )
        return network

    def _prepare(self, settings: Settings, examples: Examples, batches: Batches, steps: int) -> nn.Module:
        _, channels, samples = examples.signals.shape
        window = self.regime.window
        architecture = self.architectures[self.architecture_of(settings)]
        network = architecture.build(channels, window or samples, len(examples.classes), settings)
        return (network if window is None else Windowed(network, window)).to(training_device())


@dataclass(frozen=True, slots=True)
class AutoencoderRecipe(Recipe):
    """Pretrains layer by layer, then fine-tunes. Its examples' signals are their `LeadFeatures`."""

    pretrains: bool = True

    @property
    def space(self) -> Space:
        """All that a search may vary."""
        shape = next(iter(self.architectures.values())).space
        return {**shape, **TRAINING_SPACE, "structural_weight": Real(0.01, 3.0, log=True)}

    @property
    def starts(self) -> list[Settings]:
        """The default settings."""
        shape = next(iter(self.architectures.values())).defaults
        return [shape | TRAINING_DEFAULTS | {"structural_weight": 0.3}]

    def _prepare(self, settings: Settings, examples: Examples, batches: Batches, steps: int) -> nn.Module:
        whole = Recipe._prepare(self, settings, examples, batches, steps)
        assert isinstance(whole, StackedAutoencoder)
        head = whole.head

        def pretrain(depth: int) -> None:
            fit(
                head.encoders[depth],
                lambda step: head.pretraining_loss(batches.draw()[1], depth, settings["structural_weight"]),
                steps=max(1, round(PRETRAINING_SHARE * steps)),
                learning_rate=settings["learning_rate"],
            )

        for depth in range(len(head.encoders) if self.pretrains else 0):
            pretrain(depth)
        return head


def outputs(
    network: Callable[[Tensor], Tensor], signals: NDArray[np.float32], batch: int | None = None
) -> NDArray[np.float32]:
    """Run a network that is on the training device over any number of signals."""
    batches = torch.split(torch.as_tensor(signals), batch or max(1, PREDICTED_VALUES // signals[0].size))
    with torch.no_grad():
        return torch.cat([network(part.to(training_device())).float().cpu() for part in batches]).numpy()


def predict(network: nn.Module, examples: Examples) -> Probabilities:
    """Each example's probability of each class."""
    return expit(outputs(network, examples.signals).astype(np.float64))
