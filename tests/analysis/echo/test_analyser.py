import csv
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from pydicom import uid
from scipy import ndimage

from heartward_analysis.echo import EchoAnalyser, EchoRefusedError, Method, View, prepare_study
from heartward_analysis.echo.overlay import PHASE_COLOURS
from heartward_shared.formats.echo import EchoClip, read_echo, read_echo_file
from heartward_simulators.phantom import phantom_study
from tests.support.echo import dicom_file, on_screen, phantom_frames, video_file

FRAMES = phantom_frames()
SECTOR = FRAMES.max(0) > 0


@pytest.fixture(scope="module")
def analyser():
    return EchoAnalyser()


def measure(analyser, *clips):
    return analyser.analyse(prepare_study({View.A4C: clips}))


def phantom(ejection_fraction):
    files = phantom_study(ejection_fraction, seed=3)
    return prepare_study({view: [read_echo(content, name) for name, content in files[view]] for view in View})


def stills(folder, patient, suffix):
    return prepare_study(
        {
            view: [read_echo_file(folder / f"{patient}_{code}_{phase}{suffix}") for phase in ("ES", "ED")]
            for view, code in [(View.A4C, "4CH"), (View.A2C, "2CH")]
        }
    )


@pytest.mark.parametrize(("drawn", "verdict"), [(30, "reduced"), (50, "uncertain"), (62, "normal")])
def test_the_phantom_reads_as_drawn(analyser, drawn, verdict):
    result = analyser.analyse(phantom(drawn))
    assert result.ejection_fraction == pytest.approx(drawn, abs=5)
    assert (result.verdict, result.simulated) == (verdict, True)
    for view in result.views:
        assert view.end_diastole_frame in (18, 19, 0, 1, 2)
        assert view.end_systole_frame in range(6, 11)


@pytest.mark.parametrize("method", Method)
def test_either_method_measures_and_draws_both_phases(method):
    analyser = EchoAnalyser(method=method)
    weak, strong = analyser.analyse(phantom(25)), analyser.analyse(phantom(70))
    assert weak.ejection_fraction < 45 < 55 < strong.ejection_fraction
    assert weak.summary()["method"] == method
    colours = {colour for _, colour in Image.open(BytesIO(weak.overlay_png)).convert("RGB").getcolors()}
    assert colours > set(PHASE_COLOURS.values())


EXPORTS = {
    "colour jpeg dicom": lambda: read_echo(dicom_file(on_screen(FRAMES), uid.JPEGBaseline8Bit), "x"),
    "mp4": lambda: read_echo(video_file(on_screen(FRAMES, size=(800, 600))), "x"),
    "small avi": lambda: read_echo(video_file(on_screen(FRAMES, size=(320, 240)), "avi", "mjpeg"), "x"),
    "apex down": lambda: EchoClip("x", FRAMES[:, ::-1]),
    "mirrored": lambda: EchoClip("x", FRAMES[:, :, ::-1]),
    "dim": lambda: EchoClip("x", FRAMES // 3),
    "white margins": lambda: EchoClip(
        "x",
        np.pad(
            np.pad(FRAMES, [(0, 0), (20, 20), (20, 20)]), [(0, 0), (30, 30), (30, 30)], constant_values=255
        ),
    ),
    "dropped frames": lambda: EchoClip("x", np.insert(FRAMES, [4, 4, 13], 0, axis=0)),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_how_a_loop_was_exported_hardly_matters(analyser, export):
    plain = measure(analyser, EchoClip("x", FRAMES))
    assert measure(analyser, EXPORTS[export]()).ejection_fraction == pytest.approx(
        plain.ejection_fraction, abs=4
    )


def test_one_odd_beat_does_not_set_the_result(analyser):
    beats = np.concatenate([FRAMES, phantom_frames(40), FRAMES, FRAMES[:4]])
    result = measure(analyser, EchoClip("x", beats))
    assert result.views[0].beats == 3
    assert result.ejection_fraction == pytest.approx(60, abs=5)


def test_one_view_has_a_wider_interval(analyser):
    both, one = analyser.analyse(phantom(50)), measure(analyser, EchoClip("x", phantom_frames(50)))
    assert np.ptp(one.interval) > np.ptp(both.interval)


def blotches(size):
    texture = ndimage.gaussian_filter(
        np.random.default_rng(0).normal(size=(2, *SECTOR.shape)), (0, size, size)
    )
    return 110 + 50 * texture / texture.std()


def short_axis():
    down, across = np.indices(SECTOR.shape)
    radius = np.hypot(down - 110, across - 144)
    rings = [np.select([radius < cavity, radius < cavity + 12], [30, 150], 90) for cavity in (32, 23)]
    return rings * blotches(1) / 110


def long_axis():
    return ndimage.rotate(FRAMES[[0, 8]], 90, (1, 2), reshape=False, order=1, cval=90)


@pytest.mark.parametrize("picture", [blotches(0), blotches(3), blotches(12), short_axis(), long_axis()])
def test_a_sector_without_an_apical_view_gets_no_number(analyser, picture):
    with pytest.raises(EchoRefusedError, match=r"a4c: .*not a readable apical view"):
        measure(analyser, EchoClip("x", (picture.clip(8, 255) * SECTOR).astype(np.uint8)))


def test_accuracy_on_camus_validation_patients(analyser, data_dir):
    with (data_dir / "camus/patients.csv").open() as table:
        truths = {
            row["Patient"]: float(row["EF_masks"]) for row in csv.DictReader(table) if row["split"] == "val"
        }
    results = [analyser.analyse(stills(data_dir / "camus/images", name, ".jpg")) for name in truths]
    truth = np.array(list(truths.values()))
    given, low, high = np.array([(result.ejection_fraction, *result.interval) for result in results]).T
    assert np.abs(given - truth).mean() < 4.9
    assert (given[truth < 50, None] < given[truth >= 50]).mean() > 0.93
    assert ((low <= truth) & (truth <= high)).mean() > 0.85


@pytest.mark.parametrize("patient", ["patient0001", "patient0002"])
def test_native_and_stretched_frames_agree(analyser, data_dir, patient):
    native = analyser.analyse(stills(data_dir / "camus-native", patient, ".png"))
    stretched = analyser.analyse(stills(data_dir / "camus/images", patient, ".jpg"))
    assert native.ejection_fraction == pytest.approx(stretched.ejection_fraction, abs=2)


def test_another_makers_loop_is_cropped_clear_of_its_text_and_read(analyser, data_dir):
    clip = read_echo_file(data_dir / "formats/dicom-echo/examples_ybr_color.dcm")
    study = prepare_study({View.A4C: [clip]})
    assert not study.loops[0].frames[:, :60, :50].any()
    assert not study.loops[0].frames[:, :, -20:].any()
    assert analyser.analyse(study).views[0].end_systole_frame in range(1, 10)
