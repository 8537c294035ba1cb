"""The beat network, with a paper's network in place of the part that reads the shapes or the rhythm."""

from torch import Tensor, nn

from heartward_analysis.ecg.layout import HISTORY_BEATS, SHAPE_SAMPLES
from heartward_training.ecg.beat_network import RHYTHM_TRAITS, BeatNetwork
from heartward_training.job import OWN_ARCHITECTURE
from heartward_training.optimisers.space import Settings
from heartward_training.recipes.catalogue import ARCHITECTURES

# A beat's own shape, the usual one, and their difference.
SHAPES = 3


class Candidate(BeatNetwork):
    """Has the served graph's inputs and outputs, whichever architectures the recipe names."""

    def __init__(self, recipe: Settings) -> None:
        super().__init__(
            **{name: recipe[name] for name in ("hidden", "shape_channels", "rhythm_channels", "dropout")}
        )
        if (name := recipe["beat_architecture"]) != OWN_ARCHITECTURE:
            reader = ARCHITECTURES[name].build(
                SHAPES, SHAPE_SAMPLES, recipe["shape_channels"], recipe["beat_sizes"]
            )
            self.shapes = nn.Sequential(nn.Unflatten(1, (SHAPES, SHAPE_SAMPLES)), reader, self.shapes[-1])
        self.sequence: nn.Module | None = None
        if (name := recipe["rhythm_architecture"]) != OWN_ARCHITECTURE:
            width = self.rhythm.get_parameter("0.weight").shape[1]
            self.sequence = ARCHITECTURES[name].build(
                RHYTHM_TRAITS, HISTORY_BEATS, width, recipe["rhythm_sizes"]
            )
            del self.steps

    def _digest(self, traits: Tensor) -> Tensor:
        if self.sequence is None:
            return super()._digest(traits)
        digest: Tensor = self.sequence(traits.mT)
        return digest
