"""What a user asks of one reproduction, and the work that its budget buys."""

import math
from dataclasses import dataclass
from pathlib import Path

# `--full` multiplies the default budget by this, and trains for no less than the paper's epochs.
FULL_BUDGET = 10
# Enough to pass through every line of the code.
QUICK_STEPS = 12
QUICK_TRIALS = 5
# The smallest population is four, and a search must move it at least once.
MIN_TRIALS = 8


@dataclass(frozen=True, slots=True)
class Run:
    """One reproduction.

    Attributes:
        data_dir: The folder of the public databases.
        out_dir: Gets the report, the plots, the model and the searches' storage.
        budget: 1 is about 20 minutes on two cores. The time is roughly in proportion.
        quick: Use a few records and steps, to try the whole path in seconds.
        full: Spend `FULL_BUDGET`.
        optimiser: Search with this, not the paper's own.
        published: Follow the optimiser's published rule, bias and all.
        seed: Sets the random splits, the searches and the first weights.
        large: Add the paper's large image networks as baselines.
        timm: Add these of timm's networks as baselines.
        models_dir: Score the Faster R-CNN in here, not the shipped one.
    """

    data_dir: Path
    out_dir: Path
    budget: float = 1.0
    quick: bool = False
    full: bool = False
    optimiser: str | None = None
    published: bool = False
    seed: int = 0
    large: bool = False
    timm: tuple[str, ...] = ()
    models_dir: Path | None = None

    @property
    def scale(self) -> float:
        """The work, as a multiple of the default's."""
        return 0 if self.quick else FULL_BUDGET if self.full else self.budget

    @property
    def size(self) -> str:
        """The budget, as its option."""
        return "--quick" if self.quick else "--full" if self.full else f"--budget {self.budget:g}"

    def steps(self, default: int, in_paper: float = 0) -> int:
        """The steps of a final fit. `in_paper` is how many make the paper's epochs."""
        return max(QUICK_STEPS, round(default * self.scale), round(in_paper) if self.full else 0)

    def trials(self, default: int) -> int:
        """A search's trials. Their number and their length share the budget equally."""
        return QUICK_TRIALS if self.quick else max(MIN_TRIALS, round(default * math.sqrt(self.scale)))

    def trial_steps(self, default: int) -> int:
        """The steps of one trial."""
        return max(QUICK_STEPS // 2, round(default * math.sqrt(self.scale)))

    def image_networks(self, papers: tuple[str, ...]) -> tuple[str, ...]:
        """The timm networks to score, given the paper's own."""
        return tuple(dict.fromkeys((*(papers if self.large else ()), *self.timm)))
