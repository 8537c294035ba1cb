import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heartward_analysis.model_folder import ModelError, find_model, read_manifest
from heartward_cloud.models.package import ModelName, pack, unpacked
from heartward_cloud.models.trial import open_tried
from tests.support.models import altered, biased_ecg, zipped

RISK = zipped(find_model("risk"))


@pytest.mark.parametrize("name", ModelName)
def test_each_shipped_model_passes_as_itself_and_as_no_other(name):
    content = pack(find_model(name)).content
    assert open_tried(name, content).version == read_manifest(find_model(name)).version
    for other in set(ModelName) - {name}:
        with pytest.raises(ModelError, match=f"no {other} model"):
            open_tried(other, content)


def test_a_model_that_runs_but_misreads_plain_beats_is_refused(tmp_path):
    with pytest.raises(ModelError, match="failed its trial: it read 30 normal beats as 'VVV"):
        open_tried(ModelName.ECG, zipped(biased_ecg(tmp_path, "V")))


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("ecg", {"graphs": {"beats": b"no graph"}}),
        ("ecg", {"graphs": {"beats": (find_model("risk") / "model.onnx").read_bytes()}}),
        (
            "twelve_lead",
            {"settings": {"classes": read_manifest(find_model("twelve_lead")).settings["classes"][:7]}},
        ),
        ("echo", {"settings": {"calibrations": {}}}),
    ],
)
def test_parts_that_do_not_fit_are_refused_though_their_checksums_hold(tmp_path, name, changes):
    with pytest.raises(ModelError, match="that this release can serve"):
        open_tried(ModelName(name), zipped(altered(name, tmp_path, **changes)))


def test_an_edited_calibration_is_refused(tmp_path):
    manifest = altered("twelve_lead", tmp_path) / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"threshold":0.', '"threshold":1.', 1))
    with pytest.raises(ModelError, match="does not match its version"):
        pack(manifest.parent)


@settings(max_examples=300)
@given(st.integers(0, 2000) | st.integers(-600, -1), st.integers(1, 255), st.booleans())
def test_a_damaged_zip_file_is_refused_or_gives_the_very_same_model(position, flip, cut):
    damaged = bytearray(RISK[:position] if cut else RISK)
    if not cut:
        damaged[position] ^= flip
    try:
        with unpacked(bytes(damaged)) as folder:
            version = pack(folder).version
    except ModelError:
        return
    assert version == read_manifest(find_model("risk")).version
