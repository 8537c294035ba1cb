"""Muon (Jordan et al. 2024) with AdamW beside it, as one optimiser. Torch's own takes only 2-D weights."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

MOMENTUM = 0.9
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # the published coefficients
NEWTON_SCHULZ_STEPS = 4


class Muon(torch.optim.Optimizer):
    """Step each hidden weight along its orthogonalised momentum, and leave the others to AdamW."""

    def __init__(
        self,
        parameters: Iterable[Tensor],
        *,
        is_hidden: Callable[[Tensor], bool],
        rate: float,
        adam_rate: float,
        decay: float,
    ) -> None:
        weights = list(parameters)
        hidden = [weight for weight in weights if is_hidden(weight)]
        others = [weight for weight in weights if not is_hidden(weight)]
        super().__init__([{"params": hidden, "lr": rate}, {"params": others, "lr": adam_rate}], {})
        self._decay = decay
        self._adam = torch.optim.AdamW(others, weight_decay=decay, fused=True)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Apply the gradients."""
        hidden, others = self.param_groups
        self._adam.param_groups[0]["lr"] = others["lr"]
        self._adam.state = self.state  # so that checkpoints hold Adam's moments too
        self._adam.step()
        for weight in hidden["params"]:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            momentum.lerp_(weight.grad, 1 - MOMENTUM)
            update = _orthogonalised(weight.grad.lerp(momentum, MOMENTUM).flatten(1)).view(weight.shape)
            weight.mul_(1 - hidden["lr"] * self._decay).add_(update, alpha=-hidden["lr"])


def _orthogonalised(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T.contiguous()
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = (matrix / (matrix.norm() + 1e-7)).bfloat16()
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=linear)
    return matrix
