import numpy as np
import pytest

pytest.importorskip("torch")

import torch

from heartward_training.export import check_parity, export_graph
from heartward_training.optimisers.space import settings_at
from heartward_training.recipes.autoencoder import structural_loss
from heartward_training.recipes.catalogue import ARCHITECTURES, HYBRIDS
from heartward_training.recipes.layers import Windowed
from heartward_training.recipes.lead_features import FEATURES, LeadFeatures


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", ARCHITECTURES)
@pytest.mark.parametrize("corner", [-1, 1])
@pytest.mark.parametrize(("channels", "samples"), [(1, 37), (12, 500)])
def test_every_corner_of_a_space_builds_a_network_for_any_input(name, corner, channels, samples):
    architecture = ARCHITECTURES[name]
    settings = settings_at(architecture.space, np.full(len(architecture.space), corner))
    logits = architecture.build(channels, samples, 3, settings)(torch.randn(2, channels, samples))
    assert logits.shape == (2, 3)
    assert logits.isfinite().all()


def test_the_cnn_gru_has_the_papers_layers():
    layers = list(ARCHITECTURES["cnn_gru"].build(2, 96, 1, {}).modules())
    assert [layer.out_channels for layer in layers if isinstance(layer, torch.nn.Conv2d)] == [32, 32, 32]
    assert [(gru.num_layers, gru.hidden_size) for gru in layers if isinstance(gru, torch.nn.GRU)] == [(2, 64)]


def test_a_windowed_lstm_exports_for_any_batch():
    network = Windowed(HYBRIDS["lenet_alex_lstm"].build(2, 48, 3, {"filters": 16}), 48)
    signals = torch.randn(5, 2, 80)
    graph = export_graph(network, {"signals": signals[:2]}, ["logits"])
    check_parity(graph, network, {"signals": signals})


@pytest.mark.parametrize("sample", [0, 49, 99])
def test_windows_reach_every_part_of_a_signal(sample):
    class Peak(torch.nn.Module):
        def forward(self, windows):
            return windows.amax(2)

    signal = torch.zeros(1, 1, 100)
    signal[..., sample] = 1
    assert Windowed(Peak(), 30).eval()(signal) > 0


def features_of(lead):
    values = LeadFeatures(len(lead), 100)(lead[None, None])
    return dict(zip(FEATURES, values.flatten().tolist(), strict=True))


@pytest.mark.parametrize(("hz", "band"), [(2.1, 0), (6.1, 1), (11.1, 2), (24.1, 3)])
def test_the_features_of_a_sine_are_those_of_theory(hz, band):
    features = features_of(0.3 + 2 * torch.sin(2 * torch.pi * hz * torch.arange(1000) / 100))
    assert np.argmax(list(features.values())[:4]) == band
    assert features["mean"] == pytest.approx(0.3, abs=0.01)
    assert np.exp(features["standard deviation"]) == pytest.approx(2**0.5, rel=0.01)
    assert features["zero-crossing rate"] == pytest.approx(2 * hz / 100, abs=0.003)
    assert features["correlation dimension"] == pytest.approx(1, abs=0.35)


def test_noise_is_less_regular_than_a_sine():
    noise, sine = features_of(torch.randn(1000)), features_of(torch.sin(torch.arange(1000) / 8))
    assert noise["fractal dimension"] > sine["fractal dimension"]
    # Pincus's figure for a thousand samples of white noise is about 1.65.
    assert noise["approximate entropy"] == pytest.approx(1.65, abs=0.2)
    assert sine["approximate entropy"] < 0.4
    assert noise["correlation dimension"] > 2


def test_a_flat_lead_has_finite_features():
    assert np.isfinite(list(features_of(torch.zeros(1000)).values())).all()


def test_the_structural_loss_is_low_only_when_distances_are_kept():
    inputs = torch.randn(3, 200, 10)
    turned = 5 * inputs @ torch.linalg.qr(torch.randn(10, 10)).Q
    assert structural_loss(inputs, turned) == pytest.approx(0, abs=1e-4)
    assert structural_loss(inputs, torch.randn(3, 200, 4)) > 0.9
