import json

import pytest
from PIL import Image
from typer.testing import CliRunner

from heartward.commands.echo import app
from heartward_shared.errors import HeartwardError
from tests.support.echo import phantom_frames, picture_file, video_file


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "four.mp4").write_bytes(video_file(phantom_frames(30)))
    for name, frame in [("ed.png", 0), ("es.png", 8)]:
        (tmp_path / name).write_bytes(picture_file(phantom_frames(30, "a2c")[frame]))


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False).stdout


def test_a_loop_and_stills_give_one_line_of_json(study):
    result = json.loads(run("--a4c four.mp4 --a2c es.png --a2c ed.png --json"))
    low, high = result["interval"]
    assert low < result["ejection_fraction"] < high
    assert result["ejection_fraction"] == pytest.approx(30, abs=5)
    assert result["verdict"] == "reduced"
    assert result["views"][1]["end_diastole_frame"] == 1


def test_one_view_gives_words_and_an_overlay(study):
    assert "reduced" in run("--a4c four.mp4 --overlay out.png")
    with Image.open("out.png") as overlay:
        assert overlay.width > overlay.height


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--a4c absent.dcm", "absent.dcm: No such file"),
        ("--a4c four.mp4 --a2c ed.png", "ed.png: it is a single frame"),
        ("--a2c es.png --a2c ed.png --overlay ed.png", "would overwrite"),
        ("--json", "needs the four-chamber view"),
    ],
)
def test_a_failure_names_its_cause(study, line, cause):
    with pytest.raises(HeartwardError, match=cause):
        run(line)
