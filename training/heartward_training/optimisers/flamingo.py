"""Flamingo Search (Wang and Liu 2021)."""

import math

import numpy as np

from heartward_training.optimisers.swarm import Moves, Run

# The authors' defaults.
LEADING_SHARE = 0.1
MIGRATION_SPREAD = 1.2
CHI_SQUARE_DEGREES = 8
# Dividing by a chi-square draw shrinks a step about eightfold; the default gives half of that back.
FORAGING_GAIN = CHI_SQUARE_DEGREES / 2


def flamingo(run: Run) -> Moves:
    """The best and some of the worst birds migrate; the others forage.

    Published foraging divides the position itself by about eight, which drags the flock to the origin.
    The default divides the offset from the best point instead, lets a bird keep its place when the new
    one is worse, and stops at the box's wall instead of jumping to the opposite one.
    """
    rng, rank = run.rng, np.arange(run.size)[:, None]
    flock = yield run.scatter()
    for _ in range(run.rounds()):
        flock = flock.fittest(run.size)
        here, best = flock.points, flock.best
        stragglers = int(rng.random() * (1 - LEADING_SHARE) * run.size)
        migrates = (rank < math.ceil(LEADING_SHARE * run.size)) | (rank >= run.size - stragglers)
        flight = rng.normal(0, MIGRATION_SPREAD, run.shape)
        foot, beak = rng.choice([-1, 1], (2, *run.shape))
        scan = rng.normal(size=run.shape) * rng.normal(size=run.shape)
        spread = rng.chisquare(CHI_SQUARE_DEGREES, run.shape)
        if run.published:
            foraged = (here + foot * best + scan * np.abs(best + beak * here)) / spread
            moved = np.where(migrates, here + flight * (best - here), foraged)
            flock = yield np.where(np.abs(moved) > 1, -np.sign(moved), moved)
        else:
            offset = np.where(rank == 0, here[run.others()], here) - best
            foraged = best + FORAGING_GAIN * (foot * offset + scan * np.abs(offset)) / spread
            flock = flock.improved_by((yield np.where(migrates, here - flight * offset, foraged)))
