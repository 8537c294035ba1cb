import numpy as np

from heartward_analysis.ecg import EcgAnalyser
from heartward_analysis.ecg.analyser import HAND_OVER_S
from heartward_analysis.model_folder import load_model
from tests.support.drawn_ecg import RATE_HZ, beats, draw
from tests.support.models import altered

CHANGE_AT_S = 15
# The arrest begins under the old model, and becomes certain under the new.
SIGNAL = draw(50, [*beats(0, CHANGE_AT_S + HAND_OVER_S - 1, 72), *beats(36, 50, 72)]).reshape(-1, RATE_HZ)


def follow(new_model):
    """Patient b comes, and patient c goes, while the new model warms up."""
    analyser, updates, versions = EcgAnalyser(), [], []
    spans = {"a": range(50), "b": range(CHANGE_AT_S + 3, 50), "c": range(CHANGE_AT_S + 2)}
    for second, microvolts in enumerate(SIGNAL):
        if second == CHANGE_AT_S and new_model:
            analyser.change_model(new_model)
        for key, span in spans.items():
            if second == span.start:
                analyser.open(key, RATE_HZ)
            if second == span.stop:
                analyser.close(key)
            if second in span:
                analyser.feed(key, microvolts)
        stepped = sorted(analyser.step().items())
        updates += [(key, each.beat_times_s.tolist(), each.beat_labels, each.alerts) for key, each in stepped]
        versions.append(analyser.model_versions["ecg"])
    return updates, versions


def test_a_change_of_model_disturbs_no_beat_and_no_alert(tmp_path):
    twin = load_model("ecg", altered("ecg", tmp_path).parent)
    (changed, versions), (unchanged, _) = follow(twin), follow(None)
    assert changed == unchanged
    assert "asystole" in {alert.kind for key, *_, alerts in changed for alert in alerts if key == "a"}
    assert np.flatnonzero(np.array(versions) == twin.version).tolist() == list(
        range(CHANGE_AT_S + HAND_OVER_S, 50)
    )
