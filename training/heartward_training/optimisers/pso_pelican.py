"""Particle swarm, Pelican (Trojovsky and Dehghani 2022), and the two in sequence."""

from collections.abc import Generator

import numpy as np

from heartward_training.optimisers.swarm import Flock, Moves, Points, Run

# Inertia falls over the run, so that the swarm settles within a small budget; the pull is Clerc's.
FIRST_INERTIA = 0.7
LAST_INERTIA = 0.2
PULL = 1.49618
# Pelican's published reach, and the logistic map's rate at which it is fully chaotic.
WING_REACH = 0.2
LOGISTIC_RATE = 4.0
BOX_WIDTH = 2.0

Phase = Generator[Points, Flock, Flock]


def pso(run: Run) -> Moves:
    """Each particle is pulled toward its own best point and the swarm's. It has no bias to remove."""
    yield from _fly(run, (yield run.scatter()), run.rounds())


def pelican(run: Run) -> Moves:
    """Each pelican dives at a prey, then wings the water around itself.

    As published, half of the dives aim at `p - 2x` and the wing's reach is a share of `x`, so both
    depend on where the origin lies. The default doubles the dive `p - x` instead, preys on the
    best point, and reaches by a share of the box.
    """
    yield from _hunt(run, (yield run.scatter()), run.rounds(2))


def pso_pelican(run: Run) -> Moves:
    """From a logistic chaotic start, explore by particle swarm for half the budget, then hunt as pelicans."""
    hunts = max(1, run.rounds() // 4)
    flock = yield from _fly(run, (yield _chaotic_start(run)), max(1, run.rounds() - 2 * hunts))
    yield from _hunt(run, flock, hunts)


def _chaotic_start(run: Run) -> Points:
    rows = [run.rng.random(run.dimensions)]
    for _ in range(run.size - 1):
        rows.append(LOGISTIC_RATE * rows[-1] * (1 - rows[-1]))
    return 2 * np.array(rows) - 1


def _fly(run: Run, flock: Flock, rounds: int) -> Phase:
    memory, velocity = flock, np.zeros(run.shape)
    for inertia in np.linspace(FIRST_INERTIA, LAST_INERTIA, rounds):
        own, social = PULL * run.rng.random((2, *run.shape))
        here = flock.points
        flock = yield here + inertia * velocity + own * (memory.points - here) + social * (memory.best - here)
        memory, velocity = memory.improved_by(flock), flock.points - here
    return memory


def _hunt(run: Run, flock: Flock, rounds: int) -> Phase:
    rng = run.rng
    for step in range(rounds):
        here = flock.points
        prey = rng.integers(run.size) if run.published else flock.costs.argmin()
        toward, effort = here[prey] - here, rng.integers(1, 3, (run.size, 1))
        dive = here[prey] - effort * here if run.published else effort * toward
        stride = rng.random((run.size, 1) if run.published else run.shape)
        better = (flock.costs[prey] < flock.costs)[:, None]
        flock = flock.improved_by((yield here + stride * np.where(better, dive, -toward)))

        reach = WING_REACH * (1 - step / rounds) * (flock.points if run.published else BOX_WIDTH)
        flock = flock.improved_by((yield flock.points + reach * rng.uniform(-1, 1, run.shape)))
    return flock
