import json
import os
import pty
import subprocess
import sys
from html import unescape

import numpy as np
import pytest
import wfdb
from typer.testing import CliRunner

from heartward.commands.analyze import app
from heartward_analysis.ecg import analyse_ecg
from heartward_shared.errors import HeartwardError
from heartward_shared.formats import read_recording
from heartward_shared.formats.export import EcgSegment, write_csv, write_edf, write_wfdb


def analyze(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def lines_of(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture
def flat(tmp_path):
    path = tmp_path / "flat.csv"
    path.write_text("0\n" * 5000)
    return path, "--sample-rate", 250, "--unit", "uV"


@pytest.fixture
def standstill(data_dir):
    """A minute of record 100, with a quiet baseline from 30 to 38 s."""
    counts = next(read_recording(data_dir / "mitdb/100.hea").count_chunks())[: 60 * 360].copy()
    counts[30 * 360 : 38 * 360] = np.median(counts) + np.random.default_rng(0).integers(-2, 3, 8 * 360)
    return [EcgSegment(1_800_000_000_000_000, 360, counts, 5)]


def test_json_is_the_python_calls_result_under_the_path_as_given(standstill, tmp_path):
    write_edf(standstill, tmp_path / "ecg")
    given = f"{tmp_path}/./ecg.edf"
    recording = read_recording(given)
    expected = analyse_ecg(recording.microvolt_chunks(), recording.sample_rate_hz)

    (line,) = lines_of(analyze(given, "--json"))

    assert (line["file"], line["duration_s"]) == (given, 60)
    assert {"mean_heart_rate_bpm", "pr_interval_ms", "episodes"} < line.keys()
    assert [beat["time_s"] for beat in line["beats"]] == pytest.approx(expected.beat_times_s, abs=1e-3)
    (alert,) = [alert for alert in line["alerts"] if alert["kind"] == "asystole"]
    assert alert["priority"] == "high"
    assert 29 < alert["onset_s"] < alert["raised_s"] < alert["ended_s"] + 2 < 45


def test_every_format_gives_the_same_findings(standstill, tmp_path):
    paths = [write(standstill, tmp_path / "ecg")[0] for write in (write_wfdb, write_edf, write_csv)]
    first, *others = [(line["beats"], line["alerts"]) for line in lines_of(analyze(*paths, "--json"))]
    assert len(first[0]) > 60
    assert others == [first, first]


def test_a_bad_file_gets_one_line_and_stops_no_other(flat, tmp_path):
    (tmp_path / "cut.hea").write_text("cut 1 250 9000\ncut.dat 16 1/uV\n")
    (tmp_path / "cut.dat").write_bytes(bytes(100))
    result = analyze("absent\n\x1b.edf", tmp_path / "cut.hea", *flat, "--json")
    assert result.exit_code == 1
    absent, cut = result.stderr.splitlines()
    assert absent.startswith("heartward: absent\\n\\x1b.edf: No such file")
    assert "cut.hea: it is damaged or incomplete" in cut
    assert [line["file"] for line in lines_of(result)] == [str(flat[0])]


def test_the_summary_shows_what_is_unknown_as_unknown(flat):
    result = analyze(*flat)
    assert result.exit_code == 0
    assert "Mean heart rate  unknown" in result.stdout
    assert "Lead off" in result.stdout


def test_annotations_hold_the_beats_and_the_rhythm(standstill, tmp_path):
    (path,) = write_edf(standstill, tmp_path / "night 1")
    (line,) = lines_of(analyze(path, "--json", "--annotations", tmp_path / "marks"))
    marks = wfdb.read_annotations(tmp_path / "marks/night_1.heartward")
    beats = [(at / marks.fs, s) for at, s in zip(marks.sample, marks.symbol, strict=True) if s in "NSVFQ"]
    assert beats == [(pytest.approx(beat["time_s"], abs=0.002), beat["label"]) for beat in line["beats"]]
    assert [note for note in marks.aux_note if note.startswith("(")] == ["(ASYS", "(N"]


def test_annotations_of_one_file_never_replace_anothers(flat, tmp_path):
    twin = flat[0].with_suffix(".txt")
    twin.write_text(flat[0].read_text())
    result = analyze(twin, *flat, "--annotations", tmp_path)
    assert result.exit_code == 1
    assert f"would replace those of {twin}" in result.stderr


def test_the_report_has_a_strip_for_each_episode_and_keeps_names_as_text(standstill, tmp_path):
    (path,) = write_edf(standstill, tmp_path / "<script>$x_$ 心")
    (line,) = lines_of(analyze(path, "--json", "--report", tmp_path / "report.html"))
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script>" not in report
    assert path.name in unescape(report)
    assert "not a medical device" in report
    assert report.count(">Asystole, ") == 1
    assert next(alert["reason"] for alert in line["alerts"] if alert["kind"] == "asystole") in report


def test_a_pdf_report_replaces_an_earlier_one_only_when_it_has_pages(flat, tmp_path):
    report = tmp_path / "report.pdf"
    analyze(*flat, "--report", report)
    written = report.read_bytes()
    assert written.startswith(b"%PDF")
    assert analyze("absent.edf", "--report", report).exit_code == 1
    assert report.read_bytes() == written
    assert {path.name for path in tmp_path.iterdir()} == {"flat.csv", "report.pdf"}


@pytest.mark.parametrize(
    ("name", "cause"), [("flat.csv", r"\.pdf or \.html"), ("flat.csv/r.pdf", "cannot write")]
)
def test_a_report_that_cannot_be_written_is_refused_first(flat, tmp_path, name, cause):
    with pytest.raises(HeartwardError, match=cause):
        analyze(*flat, "--report", tmp_path / name)


def test_a_closed_pipe_does_not_lose_the_report(flat, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "heartward", "analyze", *map(str, flat), "--report", tmp_path / "r.pdf"]
    run = subprocess.run(command, stdout=writer)
    os.close(writer)
    assert (run.returncode, (tmp_path / "r.pdf").is_file()) == (0, True)


def test_a_long_file_shows_progress_on_a_terminal_apart_from_its_json(data_dir):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "heartward", "analyze", "--json", data_dir / "mitdb/100.hea"]
    run = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.set_blocking(screen, False)
    shown = os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)
    assert b"100.hea" in shown
    assert json.loads(run.stdout)["lead"] == "MLII"
