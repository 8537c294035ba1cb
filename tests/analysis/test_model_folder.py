import shutil

import pytest

from heartward_analysis.model_folder import SHIPPED_MODELS_DIR, ModelError, find_model, load_model


@pytest.fixture
def models_dir(tmp_path):
    shutil.copytree(SHIPPED_MODELS_DIR / "ecg", tmp_path / "ecg")
    return tmp_path


def test_a_folder_with_one_model_leaves_the_others_shipped(models_dir):
    assert find_model("ecg", models_dir) == models_dir / "ecg"
    assert find_model("risk", models_dir) == SHIPPED_MODELS_DIR / "risk"


def test_a_folder_without_models_is_refused(models_dir):
    with pytest.raises(ModelError, match="holds no model"):
        load_model("ecg", models_dir / "ecg")


@pytest.mark.parametrize(("name", "cause"), [("waves.onnx", "checksum"), ("manifest.json", "cannot read")])
def test_a_damaged_model_is_refused(models_dir, name, cause):
    path = models_dir / "ecg" / name
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(ModelError, match=cause):
        load_model("ecg", models_dir)
