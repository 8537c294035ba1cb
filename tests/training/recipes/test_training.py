from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("torch")

import torch

from heartward_training.recipes.autoencoder import structural_loss
from heartward_training.recipes.catalogue import ARCHITECTURES
from heartward_training.recipes.examples import Examples
from heartward_training.recipes.refinement import refine_last_layer
from heartward_training.recipes.training import AutoencoderRecipe, Recipe, Regime, predict

NETWORKS = [name for name in ARCHITECTURES if name != "stacked_autoencoder"]


def examples(seed, count=200, samples=48):
    """Noise, with a bump in the positive examples."""
    rng = np.random.default_rng(seed)
    labels = rng.random((count, 1)) < 0.3
    signals = rng.normal(size=(count, 2, samples)).astype(np.float32)
    signals[labels[:, 0], :, 4:9] += 3
    return Examples(signals, signals[:, 0], labels, np.arange(count).astype(str), ("bump",))


def accuracy(network, test):
    return np.mean((predict(network, test) > 0.5) == test.labels)


def recipe_of(name):
    return Recipe({name: ARCHITECTURES[name]}, Regime(batch=16, gain_spread=0.1, mines=True))


@pytest.mark.parametrize("name", NETWORKS)
def test_each_network_learns(name):
    recipe = recipe_of(name)
    assert accuracy(recipe.train(recipe.starts[0], examples(0), steps=50), examples(1)) > 0.9


def test_watching_changes_nothing_and_the_seed_fixes_the_rest():
    recipe, seen = recipe_of("deep_cnn"), []

    def watch(network, step):
        seen.append((step, network.training))
        predict(network, examples(1))

    plain, watched = (recipe.train(recipe.starts[0], examples(0), 3, watch=each) for each in (None, watch))
    assert seen == [(1, False), (2, False), (3, False)]
    np.testing.assert_array_equal(predict(plain, examples(1)), predict(watched, examples(1)))


def test_pretraining_keeps_structure_and_fine_tuning_learns():
    regime = Regime(batch=64)
    recipe = AutoencoderRecipe({"autoencoder": ARCHITECTURES["stacked_autoencoder"]}, regime)
    train, test = examples(0, samples=10), examples(1, samples=10)
    settings = recipe.starts[0] | {"units": 8, "structural_weight": 3}
    pretrained, plain = (
        each.train(settings, train, 160) for each in (recipe, replace(recipe, pretrains=False))
    )
    features = torch.tensor(test.signals)
    losses = [structural_loss(head.codes(features, 0), head.codes(features)) for head in (pretrained, plain)]
    assert losses[0] < losses[1]
    assert accuracy(pretrained, test) > 0.9


def test_refining_repairs_a_spoilt_last_layer():
    recipe = recipe_of("deep_cnn")
    network = recipe.train(recipe.starts[0] | {"hidden": 4}, examples(0), 8)
    network[-1][-1].bias.data += 3
    before = accuracy(network, examples(1))
    losses = refine_last_layer(network, examples(0), optimiser="flamingo", evaluations=300)
    given, labels = predict(network, examples(0)), examples(0).labels
    assert -np.log(np.where(labels, given, 1 - given)).mean() == pytest.approx(losses[-1], rel=1e-3)
    assert losses[-1] < losses[0] / 2
    assert accuracy(network, examples(1)) > before
