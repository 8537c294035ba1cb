"""The discriminants as an ONNX graph."""

import torch
from torch import Tensor, nn

from heartward_training.export import export_graph
from heartward_training.risk.cohorts import Cohort
from heartward_training.risk.hlda import Discriminants


class _Tables(nn.Module):
    def __init__(self, discriminants: Discriminants) -> None:
        super().__init__()
        self.centre = torch.tensor(discriminants.centre).float()
        self.weights = torch.tensor(discriminants.weights).float()
        self.intercept = torch.tensor(discriminants.intercept).float()
        self.margins = torch.tensor(discriminants.margins).float()
        self.separation = torch.tensor(discriminants.separation).float()

    def forward(self, features: Tensor, pattern: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        terms = (features - self.centre) * self.weights[pattern]
        return terms.sum(1) + self.intercept[pattern], terms, self.margins[pattern], self.separation[pattern]


def export_discriminants(discriminants: Discriminants, example: Cohort) -> bytes:
    """Export the discriminants of all patterns, checking parity on some patients."""
    inputs = {
        "features": torch.tensor(example.features).float().nan_to_num(),
        "pattern": torch.tensor(example.patterns),
    }
    return export_graph(_Tables(discriminants), inputs, ["log_odds", "terms", "margins", "separation"])
