"""Farmland Fertility (Shayanfar and Gharehchopogh 2018)."""

import numpy as np

from heartward_training.optimisers.swarm import Moves, Run

# The authors' defaults.
SECTIONS = 2
ALPHA = 0.6
BETA = 0.4
GLOBAL_SHARE = 0.5
MEMORY_SHARE = 0.02
# The paper leaves the decay of the global step open; this leaves a third of it after twenty rounds.
DECAY = 0.95
# Steps toward a best point pass it as often as they fall short, or the soils would all merge too soon.
OVERSHOOT = 2.0


def farmland(run: Run) -> Moves:
    """Mix the worst section's soil with the best remembered, then combine every soil with a best one.

    The published rule has no bias, but its combining step points away from the best points, and the
    search crawls. The default turns that step toward them, with a draw for each coordinate.
    """
    rng, column = run.rng, (run.size, 1)
    draws, sign = (column, 1.0) if run.published else (run.shape, -OVERSHOOT)
    flock = yield run.scatter()
    for step in range(run.rounds(2)):
        sections = rng.permutation(run.size).reshape(SECTIONS, -1)
        worst = np.isin(np.arange(run.size), sections[flock.costs[sections].mean(axis=1).argmax()])
        memory = flock.fittest(max(1, round(MEMORY_SHARE * run.size))).points
        remembered = memory[rng.integers(len(memory), size=run.size)]
        here = flock.points
        enriched = ALPHA * rng.uniform(-1, 1, draws) * (here - remembered)
        mixed = BETA * rng.random(draws) * (here - here[run.others()])
        flock = flock.improved_by((yield here + np.where(worst[:, None], enriched, mixed)))

        here, local_best = flock.points, np.empty(run.shape)
        for section in sections:
            local_best[section] = here[section[flock.costs[section].argmin()]]
        weight = DECAY**step if run.published else rng.normal(0.5, 0.5, draws)
        away = np.where(
            rng.random(column) < GLOBAL_SHARE,
            weight * (here - flock.best),
            rng.random(draws) * (here - local_best),
        )
        flock = flock.improved_by((yield here + sign * away))
