import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from heartward_shared.formats import RecordingError, read_leads, read_recording

MICROVOLTS = np.random.default_rng(0).integers(-900, 900, 1500)
NOON = datetime(2024, 3, 4, 12, tzinfo=UTC)


@pytest.fixture
def read(tmp_path):
    def read(lines, **options):
        path = tmp_path / "ecg.csv"
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")
        return read_recording(path, **options)

    return read


def table(header, row, rate_hz=250, start=NOON):
    """Fill a row's template with each sample: `i` counts, `t` is in seconds and `at` is a date."""
    lines = [header] if header else []
    for i, uv in enumerate(MICROVOLTS):
        t = i / rate_hz
        numbers = {
            "i": i,
            "t": t,
            "ms": t * 1e3,
            "ns": round(t * 1e9) + 6 * 10**17,
            "uv": uv,
            "mv": uv / 1000,
        }
        lines.append(row.format(**numbers, at=start + timedelta(seconds=t)))
    return lines


def commas(lines):
    return [re.sub(r"(?<=\d)\.(?=\d)", ",", line) for line in lines]


@pytest.mark.parametrize(
    "lines",
    [
        table("time (s),ECG (mV)", "{t},{mv}"),
        table("\ufeffECG_uV\tTIME_MS", "{uv}\t{ms}"),
        table("Ward 4 export\n\nsep=;\nt;ecg in mV;", '"{t}";"{mv}";'),
        commas(table("Zeit;EKG [µV]", "{t};{uv}.0")),
        commas(table("Sample rate: 250 Hz\nECG (mV)", "{mv}")),
        commas(table("time ecg_mv", "{t} {mv}")),
        table("# fs = 250\n# units: mV", "{mv:e}"),
        table("time,ecg\ns,V", "{t},{mv}e-3"),
        table(",time,note,ecg (uV)", '{i},{t},"a, b",{uv}'),
        table("'Elapsed time','MLII','V5'\n'hh:mm:ss.mmm','mV','mV'", "'{at:%M:%S.%f}',{mv},0"),
        table(
            "Phone timestamp;sensor timestamp [ns];timestamp [ms];ecg [uV]",
            "2024-03-04T12:00:00;{ns};0.0;{uv}",
        ),
        table("# time ecg_mV", "{t:.18e} {mv:.18e}"),
        table("units: uV\nsubject,time,signal", "7,{t},{uv}"),
        table("TIMESTAMP ECG(microV)", "{ns} {uv}"),
        table("time,ecg,hr,rr,marker", "{ns},{mv},,"),
        table("timestamp,ecg_uv", "{at},{uv}"),
        table("date,time,ecg_uv", "{at:%d/%m/%Y,%H:%M:%S.%f},{uv}", start=NOON + timedelta(seconds=43_198)),
        table("time,ecg_uv", "{at:%d/%m/%Y %H:%M:%S.%f},{uv}", start=NOON + timedelta(seconds=43_198)),
        table("time,ecg_uv", "{at:%m/%d/%Y %I:%M:%S.%f %p},{uv}", start=NOON + timedelta(seconds=43_198)),
        table("time,ecg_uv", "{at:%H:%M:%S},{uv}", start=NOON + timedelta(seconds=0.5)),
        [*table("time,ecg_uv", "{t},{uv}"), ",", "", "# stopped", " "],
    ],
    ids=lambda lines: lines[0][:30],
)
def test_every_spelling_gives_the_same_recording(read, lines):
    recording = read(lines)
    assert recording.sample_rate_hz == 250
    np.testing.assert_allclose(recording.microvolts(), MICROVOLTS, rtol=1e-12)


@pytest.mark.parametrize(
    ("rate", "unit", "spell"),
    [
        ("Sample Rate,511.562 hertz", "Unit,µV", str),
        ("Messrate,511,562\u00a0Hertz", "Einheit,µV", lambda text: text.replace(".", ",")),
        (
            'Samplingsfrekvens,"511,562 hertz"',
            "Enhet,µV",
            lambda t: f'"{t}"'.translate({46: ",", 45: "\u2212"}),
        ),
        ("Частота,511,562 Гц", "Единица,мкВ", lambda text: text.replace(".", ",")),
        ("採樣率,511.562赫茲", "單位,微伏特", str),
        (
            "معدل,٥١١٫٥٦٢ هرتز",  # noqa: RUF001
            "الوحدة,µV",
            lambda t: t.translate({46: 0x66B} | {48 + n: 0x660 + n for n in range(10)}),
        ),
    ],
)
def test_apple_watch_exports_in_any_language(read, rate, unit, spell):
    values = MICROVOLTS * 1.001
    above = [
        "Name,A",
        "Date,2024-03-04 13:00:00 +0100",
        "Version,1.90",
        'X,"Watch6,2"',
        rate,
        "",
        "",
        "X,Y I",
        unit,
        "",
    ]
    recording = read([*above, *(spell(f"{value:g}") for value in values)])
    assert (recording.sample_rate_hz, recording.lead, recording.start_at) == (511.562, "I", NOON)
    np.testing.assert_allclose(recording.microvolts(), values, rtol=1e-12)


@pytest.mark.parametrize(
    ("lines", "options", "cause"),
    [
        (table("", "{uv}"), {}, "--sample-rate and --unit"),
        (table("ecg (uV)", "{uv}"), {}, "--sample-rate"),
        (table("time,ecg (uV)", "{i},{uv}"), {}, "--sample-rate"),
        (table("time,ecg", "{t},{mv}"), {}, "--unit"),
        (table("time,ecg,hr,rr", "{ns},{uv},,"), {}, "--unit"),
        (table("time,ecg (uV)", "{t},{uv}"), {"sample_rate_hz": 360}, "250 Hz, but --sample-rate says 360"),
        (table("time,ecg (uV)", "{t},{uv}"), {"unit": "mV"}, "in uV, but --unit says mV"),
        (table("time,ecg", "{t},{uv}"), {"unit": "apples"}, "not a unit of voltage"),
        (table("time,ecg (uV)", "{t},{uv}"), {"lead": "V1"}, "no lead 'V1'; its signals are 'ecg'"),
        (table("fs: 500\ntime,ecg (uV)", "{t},{uv}"), {}, "500 Hz, but its times show 250"),
        (table("time (s),ecg (uV)", "{t},{uv}", rate_hz=1), {}, "1 Hz, and an ECG needs"),
        (table("time,RR-interval [ms]", "{at},{uv}"), {}, "no ECG lead"),
        (commas(table("time,ecg (mV)", "{t},{mv}")), {}, "more cells than its header"),
        ([*table("time,ecg (uV)", "{t},{uv}"), "6,high"], {}, "line 1502: 'high' in column 'ecg'"),
        ([*table("time,ecg (uV)", "{t},{uv}"), "6,1e30"], {}, "1e\\+30 among values"),
        ([*table("time,ecg (uV)", "{t},{uv}"), "2,0"], {}, "backwards at row 1,501"),
        ([*table("time,ecg (uV)", "{t},{uv}"), "1e9,0"], {}, "the limit is 62"),
        ([*table("time;ecg (uV)", "{t};{uv}"), "6;1,024"], {}, "decimal or group thousands"),
        (
            [*table("time,ecg (uV)", "{t},{uv}"), *(f"{6 + i / 125},1" for i in range(900))],
            {},
            "rate changes",
        ),
        (
            [*table("time,ecg (uV)", "{t},{uv}"), *(f"{6 + i / 360},1" for i in range(900))],
            {},
            "rate changes",
        ),
        ([",".join(["1"] * 5000)], {}, "one sample to a row"),
        (["1," * 500_000], {}, "one sample to a row"),
        (["time,ecg"], {}, "no rows"),
        ([""], {}, "empty"),
    ],
)
def test_what_cannot_be_known_is_refused_with_its_cause(read, lines, options, cause):
    with pytest.raises(RecordingError, match=cause):
        read(lines, **options)


def test_options_supply_the_rate_and_the_size_of_a_count(read):
    recording = read(table("'sample #','MLII'", "{i},{uv}"), sample_rate_hz=360, unit="0.005 mV")
    assert (recording.sample_rate_hz, recording.microvolts_per_count) == (360, 5)
    np.testing.assert_array_equal(np.concatenate(list(recording.count_chunks())), MICROVOLTS)


@pytest.mark.parametrize(("header", "row", "empty"), [("ecg", "5", '""'), ("I,II", "5,6", ",")])
def test_without_a_clock_empty_cells_keep_their_place(read, header, row, empty):
    signal = read(
        [header, *[row] * 50, *[empty] * 3, "", *[row] * 50, ","], sample_rate_hz=250, unit="uV"
    ).microvolts()
    np.testing.assert_array_equal(signal, [5] * 50 + [np.nan] * 3 + [5] * 50)


def test_times_that_lose_decimals_as_they_grow_make_no_gaps(read):
    recording = read(["time,ecg_uv", *(f"{i / 360:.6g},{i % 5}" for i in range(400_000))])
    assert (round(recording.sample_rate_hz, 2), recording.sample_count) == (360, 400_000)


def test_a_row_cut_short_by_a_stopped_logger_is_dropped(tmp_path):
    (tmp_path / "ecg.txt").write_text("\n".join([*table("time,ecg_uv", "{ns},{uv}"), "6000"]))
    assert read_recording(tmp_path / "ecg.txt").sample_count == len(MICROVOLTS)


def test_leads_leave_out_other_columns(tmp_path):
    (tmp_path / "ecg.csv").write_text("\n".join(table("time,HR,Lead I,Lead II", "{t},70,{uv},{mv}")))
    assert [lead.lead for lead in read_leads(tmp_path / "ecg.csv", unit="uV")] == ["Lead I", "Lead II"]
    assert read_recording(tmp_path / "ecg.csv", lead="ii", unit="mV").lead == "Lead II"


def test_a_long_file_keeps_decimals_and_gaps_that_come_late(read):
    lines = ["time_ms,ecg_uv", *(f"{i * 4},{i % 7}" for i in range(300_000)), "1300000,0.125", "1300004,"]
    signal = read(lines).microvolts()
    np.testing.assert_array_equal(signal[:300_000], np.arange(300_000) % 7)
    np.testing.assert_array_equal(signal[300_000:], [*[np.nan] * 25_000, 0.125, np.nan])


@given(
    rate_hz=st.sampled_from([100, 128, 130, 250, 360, 390, 500, 512.5, 950, 1000]),
    clock=st.sampled_from(["exact", "milliseconds", "jittery", "packets", "bursts"]),
    gaps=st.dictionaries(st.integers(2, 100), st.integers(2, 400), max_size=4),
)
def test_rate_and_gaps_are_found_on_any_clock(tmp_path_factory, rate_hz, clock, gaps):
    packets = np.cumsum([1 + gaps.get(number, 0) for number in range(160)]) - 1
    indices = (packets[:, None] * 25 + np.arange(25)).ravel()
    times = {
        "exact": indices / rate_hz,
        "milliseconds": np.round(indices / rate_hz, 3),
        "jittery": (indices + np.random.default_rng(0).uniform(-0.4, 0.4, len(indices))) / rate_hz,
        "packets": indices // 25 * 25 / rate_hz,
        "bursts": indices // 25 * 25 / rate_hz + indices % 25 * 1e-6,
    }[clock]
    path = tmp_path_factory.mktemp("clock") / "ecg.csv"
    path.write_text(
        "time,ecg_uv\n" + "".join(f"{t + 1.7e9:.6f},{i % 9}\n" for t, i in zip(times, indices, strict=True))
    )

    recording = read_recording(path)

    assert recording.sample_rate_hz == pytest.approx(rate_hz, rel=1e-3)
    present = np.flatnonzero(~np.isnan(recording.microvolts()))
    np.testing.assert_allclose(
        present, indices, atol=0 if clock == "exact" else 2, rtol=0 if clock == "exact" else 1e-3
    )


@given(
    st.lists(
        st.sampled_from([*"0123456789,;.-\"'\t\n\n\n :e#", "time", "ecg (mV)", "NaN", "0.004,1\n"]),
        max_size=80,
    )
)
def test_any_text_is_read_or_refused_with_a_cause(tmp_path_factory, pieces):
    path = tmp_path_factory.mktemp("noise") / "ecg.csv"
    path.write_text("".join(pieces))
    try:
        recording = read_recording(path, sample_rate_hz=250, unit="mV")
        outcome = len(recording.microvolts()) == recording.sample_count
    except RecordingError as error:
        outcome = error.__cause__ is None
    assert outcome


def test_real_exports(data_dir):
    apple = read_recording(data_dir / "formats/apple-watch/en_sinus.csv")
    assert (apple.sample_rate_hz, apple.sample_count) == (513.625, 15_409)
    assert apple.microvolts()[[0, -1]] == pytest.approx([27.648, 62.778])
    polar = read_recording(data_dir / "formats/polar-h10/polar_h10_ecglogger.csv")
    assert (round(polar.sample_rate_hz, 2), polar.sample_count) == (130.17, 15_600)
    assert polar.microvolts()[:3].tolist() == [-98, -84, -72]
