import numpy as np
import pytest

from heartward_analysis.ecg.layout import RATE_HZ, ZERO_CODE
from heartward_analysis.model_folder import open_session

torch = pytest.importorskip("torch")


def test_the_integer_graph_follows_the_network_and_streams_exactly():
    from heartward_training.ecg.quantisation import quantised_graph
    from heartward_training.ecg.wave_network import WaveNetwork

    torch.manual_seed(0)
    network = WaveNetwork()
    levelled = np.random.default_rng(0).normal(0, 1, (20, 6, RATE_HZ)).astype(np.float32)
    session = open_session(quantised_graph(network, levelled))
    pasts = {
        past.name: np.full(
            (20, *past.shape[1:]), np.uint8(ZERO_CODE) if "uint8" in past.type else np.float32(0)
        )
        for past in session.get_inputs()[1:]
    }
    frames = session.run(["frames"], {"levelled": levelled, **pasts})[0]
    wanted = network(torch.from_numpy(levelled), *network.start(20))[0].detach().numpy()
    assert np.abs(frames - wanted).mean() < 0.05 * wanted.std(axis=(0, 1)).mean()

    for second, whole in enumerate(np.split(frames, 6, axis=1)):
        part, _, *kept = session.run(None, {"levelled": levelled[:, [second]], **pasts})
        pasts = dict(zip(pasts, kept, strict=True))
        assert np.array_equal(part, whole)
