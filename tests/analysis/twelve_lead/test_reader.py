import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import resample_poly

from heartward_analysis.twelve_lead.beats import LEADS, UnreadableEcgError
from heartward_analysis.twelve_lead.classes import SNOMED, SUPERCLASSES
from heartward_analysis.twelve_lead.reader import TwelveLeadReader, first_readable
from heartward_analysis.twelve_lead.strips import strips
from heartward_shared.formats import MISSING, Recording, read_leads

READER = TwelveLeadReader()
INFERIOR_INFARCT = "ptb-xl/records100/00000/00008_lr.hea"
PVC = "427172004"


def recordings(microvolts, names=LEADS, rate_hz=100):
    counts = np.where(np.isnan(microvolts), MISSING, microvolts).round().astype(np.int32)
    return [
        Recording("ecg", name, rate_hz, 1.0, 0, len(lead), lambda lead=lead: iter([lead]))
        for name, lead in zip(names, counts, strict=True)
    ]


def read(*arguments, **options):
    return READER.read(first_readable(recordings(*arguments, **options)))


def drawn_heart(seconds=10):
    """Narrow spikes at 75 a minute, whose limb leads obey Einthoven's law."""
    phase_s = np.arange(seconds * 100) % 80 / 100
    beat = 1000 * np.exp(-(((phase_s - 0.3) / 0.015) ** 2)) + 250 * np.exp(-(((phase_s - 0.56) / 0.05) ** 2))
    return np.outer([0.6, 1, 0.4, -0.8, 0.1, 0.7, -0.7, -0.4, 0.5, 1.2, 1.1, 0.9], beat)


@pytest.fixture
def infarct(data_dir):
    return np.array([lead.microvolts() for lead in read_leads(data_dir / INFERIOR_INFARCT)])


@given(
    st.permutations(range(12)),
    st.sampled_from(["{}", "Lead {}", "ECG_{}", "ECG-{}", "{} (uV)"]),
    st.booleans(),
)
def test_lead_order_and_spelling_change_nothing(order, spelling, upper):
    names = [spelling.format(LEADS[each].upper() if upper else LEADS[each]) for each in order]
    strip = next(strips(recordings(drawn_heart()[order], names)))
    assert np.allclose(strip.millivolts, drawn_heart() / 1000, atol=1e-3)


def test_limb_leads_are_derived_and_an_inverted_avr_is_turned_back():
    heart = drawn_heart()
    strip = next(strips(recordings(np.vstack([-heart[3], heart[5:]]), ["-aVR", *LEADS[5:]])))
    assert np.allclose(strip.millivolts, heart / 1000, atol=2e-3)


@pytest.mark.parametrize("rate_hz", [128, 257, 500, 1000])
def test_the_sample_rate_changes_little(infarct, rate_hz):
    other = read(resample_poly(infarct, rate_hz, 100, axis=1, padtype="line"), rate_hz=rate_hz)
    assert other.superclasses == pytest.approx(read(infarct).superclasses, abs=0.07)


def test_an_inferior_infarct_is_put_down_to_the_inferior_leads(infarct):
    (finding,) = [each for each in read(infarct).findings if each.code == "MI"]
    assert {(each.lead, each.wave) for each in finding.explanation.drivers[:2]} == {
        ("aVF", "QRS"),
        ("III", "QRS"),
    }


def test_a_ventricular_beat_is_put_down_to_its_moment(data_dir):
    hits = []
    for header in sorted((data_dir / "chapman").rglob("*.hea"))[:400]:
        if "17338001" in header.read_text():
            reading = READER.read(first_readable(read_leads(header)))
            oddest_s = reading.beats.peaks[reading.beats.likeness.argmin()] / 100
            moments_s = [
                m for each in reading.findings if each.code == PVC for m in each.explanation.moments_s
            ]
            hits += [any(start <= oddest_s <= end for start, end in moments_s)] if moments_s else []
    assert len(hits) >= 4
    assert np.mean(hits) >= 0.75


def test_a_class_with_too_few_examples_is_unsupported_not_absent():
    reading = read(drawn_heart())
    assert "426627000" in reading.unsupported
    assert sorted([*reading.snomed, *reading.unsupported]) == sorted(SNOMED)
    assert len(SNOMED) == 27


def test_a_flat_lead_is_named_and_a_bad_start_is_passed_over():
    heart = drawn_heart(30)
    heart[8] = 0
    heart[:, :600] = np.nan
    summary = read(heart).summary()
    assert (summary["flat_leads"], summary["start_s"]) == (["V3"], 10)


@pytest.mark.parametrize(
    ("leads", "cause"),
    [
        (recordings(drawn_heart()[:11], LEADS[:11]), "lacks V6"),
        (recordings(drawn_heart(), [*LEADS[:11], "v5"]), "two of its signals are lead V5"),
        (recordings(drawn_heart(3)), "lasts 3.0 s"),
        (recordings(drawn_heart() * 0), "flat"),
        (recordings(drawn_heart() * 1000), "check the unit"),
        (recordings(drawn_heart() * np.nan), "missing samples"),
        (recordings(np.random.default_rng(0).normal(0, 300, (12, 1000))), "noise"),
    ],
)
def test_what_is_no_twelve_lead_ecg_is_refused_with_its_cause(leads, cause):
    with pytest.raises(UnreadableEcgError, match=cause):
        first_readable(leads)


def test_the_command_reads_each_file_and_names_the_bad_one(tmp_path):
    good, bad = tmp_path / "good.csv", tmp_path / "bad.csv"
    np.savetxt(good, drawn_heart().T, "%.0f", ",", header=",".join(LEADS), comments="")
    bad.write_text("")
    options = ["--json", "--sample-rate", "100", "--unit", "uV", "--pictures", tmp_path]
    done = subprocess.run(
        [sys.executable, "-m", "heartward", "twelve-lead", bad, good, *options],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert [line.split(":")[0] for line in done.stderr.splitlines()] == [str(bad)]
    line = json.loads(done.stdout)
    assert (line["file"], list(line["superclasses"])) == (str(good), list(SUPERCLASSES))
    assert (tmp_path / "good.png").read_bytes().startswith(b"\x89PNG")
