"""Mud Ring (Desuky and others 2022)."""

import numpy as np

from heartward_training.optimisers.swarm import Moves, Run

# The published limit of an exploring step, as a share of the box's half width.
LONGEST_STEP = 0.6


def mud_ring(run: Run) -> Moves:
    """Dolphins roam while their sound is loud, then ring the best point.

    The published ring, `b sin(2 pi l) - K |C b - x|`, is centred on the origin, and roaming only ever
    adds. The default rings `b` itself at the dolphin's distance from it, roams both ways, and lets a
    dolphin keep its place when the new one is worse.
    """
    rng, rounds = run.rng, run.rounds()
    draws = (run.size, 1) if run.published else run.shape
    flock = memory = yield run.scatter()
    for step in range(rounds):
        here, best = flock.points, memory.best
        chance, turn = rng.random(draws), np.sin(2 * np.pi * rng.random(draws))
        loudness = 2 * (1 - (step + 1) / rounds) * (2 * chance - 1)
        if run.published:
            roam = here + np.minimum(rng.random(run.shape), LONGEST_STEP)
            ring = best * turn - loudness * np.abs(2 * chance * best - here)
        else:
            roam = here + rng.uniform(-LONGEST_STEP, LONGEST_STEP, run.shape)
            ring = best + turn * (here - best) / 2 - loudness * np.abs(best - here)
        tried = yield np.where(np.abs(loudness) >= 1, roam, ring)
        memory = memory.improved_by(tried)
        flock = tried if run.published else memory
