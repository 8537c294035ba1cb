"""How the optimisers compare with random search on test functions whose optimum is off the origin."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.stats import gmean

from heartward_training.optimisers.methods import METHODS, minimise
from heartward_training.optimisers.search import OPTIMISERS, search
from heartward_training.optimisers.space import Real
from heartward_training.optimisers.swarm import Points

# About the size of a search for hyperparameters: a long one, and a short one.
DIMENSIONS = 6
EVALUATIONS = 200
FEW_EVALUATIONS = 40
SEEDS = 20
QUICK_SEEDS = 2
# Each coordinate of the optimum lies this far from the origin, in a box of half width 1.
SHIFT_RANGE = (0.2, 0.8)
# Errors below this count as solved, so that polishing one function cannot outweigh failing on another.
SOLVED = 1e-8

Function = Callable[[Points], float]


def _sphere(x: Points) -> float:
    return float(np.square(100 * x).sum())


def _ridge(x: Points) -> float:
    """Schwefel's problem 1.2, in which every coordinate depends on the others."""
    return float(np.square(np.cumsum(100 * x)).sum())


def _rosenbrock(x: Points) -> float:
    y = 5 * x + 1
    return float((100 * (y[1:] - y[:-1] ** 2) ** 2 + (y[:-1] - 1) ** 2).sum())


def _rastrigin(x: Points) -> float:
    y = 5.12 * x
    return float((y**2 + 10 - 10 * np.cos(2 * np.pi * y)).sum())


def _ackley(x: Points) -> float:
    y = 32 * x
    return float(
        20 + np.e - 20 * np.exp(-0.2 * np.sqrt(np.mean(y**2))) - np.exp(np.cos(2 * np.pi * y).mean())
    )


def _griewank(x: Points) -> float:
    y = 600 * x
    return float(1 + (y**2).sum() / 4000 - np.cos(y / np.sqrt(np.arange(1, len(y) + 1))).prod())


FUNCTIONS = (_sphere, _ridge, _rosenbrock, _rastrigin, _ackley, _griewank)


def compare_optimisers(*, quick: bool = False) -> Iterator[dict[str, str | float]]:
    """Give a line for each optimiser, as soon as it is measured. Every figure is an `error_vs_random`."""
    seeds = range(QUICK_SEEDS if quick else SEEDS)
    for optimiser in OPTIMISERS:
        if optimiser == "random":
            continue
        long, short = _errors(optimiser, seeds, (EVALUATIONS, FEW_EVALUATIONS))
        line: dict[str, str | float] = {
            "optimizer": optimiser,
            "error_vs_random": _against_random(long, seeds, EVALUATIONS),
            f"after_{FEW_EVALUATIONS}_evaluations": _against_random(short, seeds, FEW_EVALUATIONS),
        }
        if optimiser in METHODS:
            line["optimum_at_origin"] = error_vs_random(optimiser, seeds, shifted=False)
            line["published"] = error_vs_random(optimiser, seeds, published=True)
            line["published_optimum_at_origin"] = error_vs_random(
                optimiser, seeds, published=True, shifted=False
            )
        yield line


def error_vs_random(optimiser: str, seeds: range, *, published: bool = False, shifted: bool = True) -> float:
    """The geometric mean, over functions and seeds, of the best error over random search's best error."""
    (errors,) = _errors(optimiser, seeds, (EVALUATIONS,), published, shifted)
    return _against_random(errors, seeds, EVALUATIONS, shifted)


def _problems(seeds: range, shifted: bool) -> Iterator[tuple[Function, int]]:
    for seed in seeds:
        for index, function in enumerate(FUNCTIONS):
            rng = np.random.default_rng([seed, index])
            optimum = shifted * rng.choice([-1, 1], DIMENSIONS) * rng.uniform(*SHIFT_RANGE, DIMENSIONS)
            yield partial(_shifted, function, optimum), int(rng.integers(2**31))


def _shifted(function: Function, optimum: Points, point: Points) -> float:
    return max(function(point - optimum), SOLVED)


def _errors(
    optimiser: str, seeds: range, budgets: tuple[int, ...], published: bool = False, shifted: bool = True
) -> Points:
    """The best errors: a row for each budget, a column for each problem."""
    problems = _problems(seeds, shifted)
    return np.array([_solve(optimiser, *problem, budgets, published) for problem in problems]).T


def _solve(
    optimiser: str, cost: Function, seed: int, budgets: tuple[int, ...], published: bool
) -> list[float]:
    if optimiser in METHODS:
        # The sampler would try the very same points, more slowly. A method paces itself by its budget.
        run = partial(minimise, cost, DIMENSIONS, optimiser=optimiser, seed=seed, published=published)
        return [run(evaluations=budget).cost for budget in budgets]
    study = search(
        lambda settings, _: cost(np.array(list(settings.values()))),
        {f"x{axis}": Real(-1, 1) for axis in range(DIMENSIONS)},
        trials=max(budgets),
        optimiser=optimiser,
        seed=seed,
    )
    costs = [trial.values[0] for trial in study.get_trials(deepcopy=False)]
    return [min(costs[:budget]) for budget in budgets]


def _against_random(errors: Points, seeds: range, evaluations: int, shifted: bool = True) -> float:
    at_random = [
        min(map(cost, np.random.default_rng(seed + 1).uniform(-1, 1, (evaluations, DIMENSIONS))))
        for cost, seed in _problems(seeds, shifted)
    ]
    return float(f"{gmean(errors / at_random):.3g}")
