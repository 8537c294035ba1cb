import numpy as np
import pytest

torch = pytest.importorskip("torch")

import nibabel  # noqa: E402

from heartward_analysis.echo.segmenter import network_input  # noqa: E402
from heartward_analysis.model_folder import load_model  # noqa: E402
from heartward_shared.errors import HeartwardError  # noqa: E402
from heartward_training import echo, echo_rcnn  # noqa: E402
from heartward_training.echo.augment import augment  # noqa: E402
from heartward_training.echo.calibrate import fit_calibration  # noqa: E402
from heartward_training.echo.camus import load_patients, scored_patients, training_patients  # noqa: E402
from heartward_training.job import Job  # noqa: E402
from tests.support.echo import phantom_frames  # noqa: E402

PATIENTS = [f"patient{number:04}" for number in range(1, 11)]


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """A few drawn patients in the publisher's layout, half of them with a weak heart."""
    data = tmp_path_factory.mktemp("data")
    down, across = np.indices(phantom_frames()[0].shape)
    for index, name in enumerate(PATIENTS):
        folder = data / "camus/database_nifti" / name
        folder.mkdir(parents=True)
        for phase, frame, width in [("ED", 0, 1), ("ES", 8, (0.9, 0.6)[index % 2])]:
            mask = np.hypot((down - 85) / 55, (across - 150) / (30 * width)) < 1
            for suffix, pixels in [("", phantom_frames()[frame]), ("_gt", mask)]:
                volume = nibabel.Nifti1Image(pixels.T.astype(np.float32), np.eye(4))
                for view in ("2CH", "4CH"):
                    volume.to_filename(folder / f"{name}_{view}_{phase}{suffix}.nii.gz")
    (data / "camus/database_split").mkdir()
    (data / "camus/database_split/subgroup_training.txt").write_text("\n".join(PATIENTS[:8]))
    (data / "camus/database_split/subgroup_validation.txt").write_text("\n".join(PATIENTS[8:]))
    return data


@pytest.fixture
def job(published, tmp_path):
    return Job(published, tmp_path / "models", tmp_path / "work", quick=True)


def test_the_publishers_layout_is_read_upright_with_the_masks_ejection_fraction(published):
    weak, strong = load_patients(published, "val")
    assert [weak.ejection_fraction, strong.ejection_fraction] == pytest.approx([19, 64], abs=2)
    assert weak.frames.shape == weak.masks.shape == (2, 2, 224, 224)
    assert np.count_nonzero(weak.frames[0, 0, 20]) < np.count_nonzero(weak.frames[0, 0, -21])


def test_a_scored_fold_is_never_learnt_from(published, tmp_path):
    job = Job(published, tmp_path, tmp_path, fold=3)
    learnt, scored = (
        [patient.name for patient in group(job)] for group in (training_patients, scored_patients)
    )
    assert scored == [PATIENTS[3]]
    assert sorted(learnt + scored) == PATIENTS[:8]


def test_augmentation_moves_masks_with_their_frames():
    torch.manual_seed(0)
    patch = torch.zeros(40, 2, 224, 224, dtype=torch.uint8)
    patch[:, :, 40:140, 60:110] = 255
    frames, masks = augment(patch, patch, 160, 160)
    hearts = masks.sum((1, 2, 3)) > 0
    assert hearts.sum() > 30
    assert ((frames > 0.2) == (masks > 0.5))[hearts].float().mean() > 0.98


def test_the_interval_covers_new_patients():
    random = np.random.default_rng(0)
    readings = random.uniform(20, 80, (5400, 1))
    truths = 0.9 * readings[:, 0] + 4 + random.laplace(0, 3, len(readings))
    calibration = fit_calibration(readings[:400], truths[:400])
    low, high = np.array([calibration.apply(reading)[1] for reading in readings[400:]]).T
    assert ((low <= truths[400:]) & (truths[400:] <= high)).mean() == pytest.approx(0.9, abs=0.03)


def test_too_few_patients_give_an_interval_that_decides_nothing():
    assert fit_calibration(np.array([[30.0], [60.0]]), np.array([30.0, 60.0])).apply([60]) == (60, (0, 100))


def test_a_quick_run_gives_a_model_that_is_served_and_scored(job):
    echo.train(job)
    assert load_model("echo", job.models_dir).settings["training_patients"] == 8
    figures = echo.evaluate(job)
    assert figures["refused"] == 2  # four steps teach it no anatomy
    assert 0 <= figures["dice"] < 0.9


def test_the_shipped_model_keeps_its_dice(data_dir, tmp_path):
    from heartward_analysis.echo.segmenter import Segmenter
    from heartward_training.echo.report import cavity_dice

    assert cavity_dice(Segmenter(load_model("echo")), load_patients(data_dir, "val"))["dice"] > 0.935


def test_depth_101_starts_from_pretrained_weights_and_is_served(job, tmp_path, monkeypatch):
    timm = pytest.importorskip("timm", reason="needs the rcnn extra")
    weights = timm.create_model("seresnext101_32x4d").state_dict()
    torch.save(weights, tmp_path / "weights.pth")
    monkeypatch.setenv("HEARTWARD_RCNN_DEPTH", "101")
    monkeypatch.setenv("HEARTWARD_RCNN_WEIGHTS", str(tmp_path / "weights.pth"))
    from heartward_training.echo_rcnn.network import build_detector

    loaded = build_detector(101, str(tmp_path / "weights.pth")).backbone.stages.state_dict()
    assert torch.equal(loaded["layer3.22.conv2.weight"], weights["layer3.22.conv2.weight"])
    echo_rcnn.train(job)
    model = load_model("echo_rcnn", job.models_dir)
    boxes, abnormal = model.run({"pair": network_input(phantom_frames()[[0, 8]])})
    assert (model.settings["depth"], model.settings["pretrained"]) == (101, True)
    assert boxes.shape == (2, 4)
    assert ((abnormal > 0) & (abnormal < 1)).all()


def test_a_wrong_detector_setting_is_named(job, monkeypatch):
    pytest.importorskip("timm", reason="needs the rcnn extra")
    monkeypatch.setenv("HEARTWARD_RCNN_DEPTH", "34")
    with pytest.raises(HeartwardError, match="HEARTWARD_RCNN_DEPTH: Input should be 26, 50 or 101"):
        echo_rcnn.train(job)
