import numpy as np

from heartward_training.optimisers.ant_lion import minimise_bits

SIZE = 24


def search(seed):
    rng = np.random.default_rng(seed)
    target, asked = rng.random(SIZE) < 0.5, []

    def cost(bits):
        asked.append(bits.tobytes())
        return float((bits != target).sum())

    found = (minimise_bits(cost, SIZE, rng) != target).sum()
    at_random = ((rng.random((len(asked), SIZE)) < 0.5) != target).sum(axis=1).min()
    return found, at_random, asked


def test_it_beats_random_search_at_equal_evaluations():
    found, at_random = np.mean([search(seed)[:2] for seed in range(20)], axis=0)
    assert found < at_random / 4


def test_no_cost_is_asked_twice():
    asked = search(0)[2]
    assert len(asked) == len(set(asked))
