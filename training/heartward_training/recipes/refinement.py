"""Let a population optimiser move the weights of a trained network's last layer, as Flamingo's paper does."""

import numpy as np
import torch
from torch import nn

from heartward_training.optimisers.methods import minimise
from heartward_training.optimisers.swarm import Points
from heartward_training.recipes.examples import Examples
from heartward_training.recipes.training import outputs

# The box reaches this share of the weights' root mean square, and this many logits of bias, each way.
WEIGHT_REACH = 0.5
BIAS_REACH = 3.0


def refine_last_layer(
    network: nn.Sequential,
    examples: Examples,
    *,
    optimiser: str,
    evaluations: int,
    seed: int = 0,
    published: bool = False,
) -> Points:
    """Lower the cross-entropy on `examples` in place, and give its best value after each evaluation.

    The trained weights are the first point tried, so the result is never worse on these examples.
    """
    *trunk, head = network
    assert isinstance(head, nn.Sequential)
    *body, last = head
    assert isinstance(last, nn.Linear)
    hidden = outputs(nn.Sequential(*trunk, *body), examples.signals)
    start = torch.cat([last.weight.T, last.bias[None]]).numpy(force=True)
    reach = np.full_like(start, WEIGHT_REACH * np.sqrt(np.square(start[:-1]).mean()))
    reach[-1] = BIAS_REACH
    signs = np.where(examples.labels, -1, 1).astype(np.float32)

    def weights_at(point: Points) -> Points:
        moved: Points = start + reach * point.reshape(start.shape)
        return moved

    def cross_entropy(point: Points) -> float:
        weights = weights_at(point).astype(np.float32)
        return float(np.logaddexp(0, signs * (hidden @ weights[:-1] + weights[-1])).mean())

    best = minimise(
        cross_entropy,
        start.size,
        optimiser=optimiser,
        evaluations=evaluations,
        seed=seed,
        published=published,
        first=np.zeros(start.size),
    )
    refined = torch.as_tensor(weights_at(best.point))
    with torch.no_grad():
        last.weight.copy_(refined[:-1].T)
        last.bias.copy_(refined[-1])
    return best.convergence
