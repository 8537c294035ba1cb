"""Each architecture by name, with its search space and the settings that a search starts from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import nn

from heartward_training.optimisers.space import Choice, Real, Settings, Space, Whole
from heartward_training.recipes import hybrids
from heartward_training.recipes.autoencoder import StackedAutoencoder
from heartward_training.recipes.beat_networks import CnnGru, DeepCnn

KERNELS = Choice((3, 5, 7))
# Multiples of 16 fill a CPU's vector registers.
FILTERS = Choice((16, 32, 48))
HIDDEN = Whole(16, 128, log=True)
DROPOUT = Real(0.0, 0.5)


@dataclass(frozen=True, slots=True)
class Architecture:
    """A network, the hyperparameters of its shape, and the first values to try."""

    network: Callable[..., nn.Module]
    space: Space = field(default_factory=dict)
    defaults: Settings = field(default_factory=dict)

    def build(self, channels: int, samples: int, classes: int, settings: Mapping[str, Any]) -> nn.Module:
        """Build the network from those of the settings that are its own; the rest take their defaults."""
        own = {name: settings[name] for name in self.space if name in settings}
        return self.network(channels, samples, classes, **(self.defaults | own))


def _hybrid(network: type[hybrids.Stages]) -> Architecture:
    return Architecture(
        network,
        {"filters": FILTERS, "kernel": KERNELS, "hidden": HIDDEN, "dropout": DROPOUT},
        {"filters": 32, "kernel": 5, "hidden": 64, "dropout": 0.2},
    )


# PSO-Pelican chooses among these. They share one space.
HYBRIDS = {
    "res_incept": _hybrid(hybrids.ResIncept),
    "vgg_res": _hybrid(hybrids.VggRes),
    "incept_vgg": _hybrid(hybrids.InceptVgg),
    "lenet_alex_lstm": _hybrid(hybrids.LenetAlexLstm),
}
ARCHITECTURES = {
    # The paper fixes the filters and the GRUs' units.
    "cnn_gru": Architecture(
        CnnGru,
        {"kernel": KERNELS, "hidden": HIDDEN, "dropout": DROPOUT},
        {"kernel": 5, "hidden": 64, "dropout": 0.1},
    ),
    "deep_cnn": Architecture(
        DeepCnn,
        {"filters": FILTERS, "kernel": KERNELS, "blocks": Whole(2, 4), "hidden": HIDDEN, "dropout": DROPOUT},
        {"filters": 32, "kernel": 5, "blocks": 3, "hidden": 96, "dropout": 0.1},
    ),
    "stacked_autoencoder": Architecture(
        StackedAutoencoder,
        {"units": Whole(8, 64, log=True), "layers": Whole(1, 3), "dropout": DROPOUT},
        {"units": 32, "layers": 2, "dropout": 0.1},
    ),
    **HYBRIDS,
}
