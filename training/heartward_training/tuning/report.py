"""What a tuning run found, for the terminal and for the model's card."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any

from optuna.trial import FrozenTrial

from heartward_training.optimisers.space import Settings
from heartward_training.tuning.task import Task

_CARD = """\
# {model} model {version}

Written by `heartward tune {name}`. These figures chose the model, so they flatter it.
`heartward evaluate {model}` measures it on the test patients, and replaces this card.

{method}

{summary}

| Trial | Result | Settings |
| --- | --- | --- |
{rows}
"""


@dataclass(frozen=True, slots=True)
class Verdict:
    """The winner. `contest` has the incumbent's and the best challenger's scores on new seeds, if any."""

    winner: Settings
    incumbent_won: bool
    contest: dict[str, list[float]]
    budget_ms: float | None
    trials: list[FrozenTrial]

    def summary(self, latency_per: str) -> str:
        """A few sentences."""
        budget = "none" if self.budget_ms is None else f"{self.budget_ms:.3g} ms per {latency_per}"
        parts = [f"Latency budget: {budget}."]
        if self.contest:
            parts.append(
                f"On new seeds the best challenger scored {fmean(self.contest['challenger']):.4f} "
                f"and the incumbent {fmean(self.contest['incumbent']):.4f}."
            )
        who = "The incumbent" if self.incumbent_won else "A challenger"
        return " ".join([*parts, f"{who} wins: {settings_text(self.winner)}."])

    def to_json(self) -> dict[str, Any]:
        """All of it."""
        kept = ("latency_ms", "figures", "dropped")
        return {
            "winner": self.winner,
            "incumbent_won": self.incumbent_won,
            "contest": self.contest,
            "budget_ms": self.budget_ms,
            "trials": [
                {"number": each.number, "settings": each.params}
                | {key: each.user_attrs.get(key) for key in kept}
                for each in self.trials
            ],
        }


def settings_text(settings: Settings) -> str:
    """Settings on one line."""
    return ", ".join(
        f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in settings.items()
    )


def result_text(trial: FrozenTrial) -> str:
    """A finished trial's figures and latency, and why it was dropped if it was."""
    attributes = trial.user_attrs
    parts = [f"{name} {value:.4f}" for name, value in attributes.get("figures", {}).items()]
    parts.append(f"{attributes['latency_ms']:.3g} ms")
    return ", ".join(filter(None, [*parts, attributes.get("dropped")]))


def card(task: Task, name: str, version: str, verdict: Verdict) -> str:
    """The card of a tuned model."""
    return _CARD.format(
        model=task.model_name,
        version=version,
        name=name,
        method=task.method,
        summary=verdict.summary(task.latency_per),
        rows="\n".join(
            f"| {trial.number} | {result_text(trial)} | {settings_text(trial.params)} |"
            for trial in verdict.trials
        ),
    )
