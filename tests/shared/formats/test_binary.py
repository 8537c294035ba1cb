import edfio
import numpy as np
import pydicom
import pytest
import wfdb
from hypothesis import given
from hypothesis import strategies as st
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian, TwelveLeadECGWaveformStorage

from heartward_shared.formats import MISSING, RecordingError, read_leads, read_recording

COUNTS = np.random.default_rng(0).integers(-60, 60, (1000, 2))


def counts_of(recording):
    return np.concatenate(list(recording.count_chunks()))


def write_wfdb(folder, name, header, counts):
    (folder / f"{name}.hea").write_text(header)
    (folder / f"{name}.dat").write_bytes(np.array(counts, "<i2").tobytes())
    return folder / f"{name}.hea"


def write_edf(path):
    signals = [
        edfio.EdfSignal(np.zeros(400), 100, label="EEG Fpz-Cz", physical_dimension="uV"),
        edfio.EdfSignal(
            COUNTS[:, 0] / 50, 250, label="ECG II", physical_dimension="mV", physical_range=(-5, 5)
        ),
    ]
    edfio.Edf(signals, annotations=[edfio.EdfAnnotation(1, None, "Awake")]).write(path)
    return path


def write_dicom(path, syntax=ExplicitVRLittleEndian, undefined_length=False):
    def code(value, meaning):
        item = Dataset()
        item.CodeValue, item.CodeMeaning = value, meaning
        return [item]

    def group(originality):
        item = Dataset()
        item.is_undefined_length_sequence_item = undefined_length
        item.WaveformOriginality, item.SamplingFrequency = originality, 500
        item.NumberOfWaveformSamples, item.NumberOfWaveformChannels = COUNTS.shape
        item.WaveformBitsAllocated, item.WaveformSampleInterpretation = 16, "SS"
        item.ChannelDefinitionSequence = [Dataset(), Dataset()]
        for channel, name in zip(
            item.ChannelDefinitionSequence, ["Lead I (Einthoven)", "Lead V1"], strict=True
        ):
            channel.ChannelSourceSequence, channel.ChannelSensitivityUnitsSequence = (
                code("1", name),
                code("mV", ""),
            )
            channel.ChannelSensitivity, channel.ChannelSensitivityCorrectionFactor = 0.004, 0.5
            channel.ChannelBaseline = 0.01
        item.add_new("WaveformPaddingValue", "OW", np.array([7], "<i2").tobytes())
        item.add_new("WaveformData", "OW", COUNTS.astype("<i2").tobytes())
        return item

    study = Dataset()
    study.file_meta = FileMetaDataset()
    study.file_meta.TransferSyntaxUID = syntax
    study.SOPClassUID, study.SOPInstanceUID = TwelveLeadECGWaveformStorage, "1.2.3"
    study.WaveformSequence = [group("DERIVED"), group("ORIGINAL")]
    study["WaveformSequence"].is_undefined_length = undefined_length
    study.save_as(path, enforce_file_format=True)
    return path


@pytest.mark.parametrize("signal_format", ["16", "24", "32", "80", "212", "508", "516", "524"])
def test_wfdb_formats_give_their_own_counts(tmp_path, signal_format):
    layout = {"channel_names": ["II", "V"], "units": ["mV", "mV"], "adc_gain": [200, 200], "baseline": [3, 3]}
    wfdb.write_signals(
        tmp_path / "r", COUNTS, fs=360, kind="digital", missing="none", formats=signal_format, **layout
    )
    for path in ("r", "r.hea", "r.dat"):
        recording = read_recording(tmp_path / path, lead="v")
        assert (recording.name, recording.microvolts_per_count, recording.zero_count) == ("r", 5, 3)
        np.testing.assert_array_equal(counts_of(recording), COUNTS[:, 1])


def test_wfdb_first_lead_skips_other_signals_and_keeps_its_own_rate(tmp_path):
    header = "r 2 125\nr.dat 16 1/mmHg 16 0 0 0 0 ABP\nr.dat 16x2 -1/uV 16 0 0 0 0 II\n"
    recording = read_recording(write_wfdb(tmp_path, "r", header, [90, 1, 2, 91, -32768, 4]))
    assert (recording.lead, recording.sample_rate_hz, recording.microvolts_per_count) == ("II", 250, 1)
    assert counts_of(recording).tolist() == [-1, -2, MISSING, -4]


def test_wfdb_segments_join_across_gaps_gains_and_absent_leads(tmp_path):
    write_wfdb(tmp_path, "a", "a 1 250 2\na.dat 16 200(10)/mV 16 0 0 0 0 II\n", [11, 12])
    write_wfdb(tmp_path, "b", "b 1 250 1\nb.dat 16 200/mV 16 0 0 0 0 V\n", [9])
    write_wfdb(tmp_path, "c", "c 1 250 2\nc.dat 16 500/mV 16 0 0 0 0 II\n", [1, 2])
    (tmp_path / "l.hea").write_text("l 2 250 0\n~ 0 200/mV 16 0 0 0 0 II\n~ 0 200/mV 16 0 0 0 0 V\n")
    (tmp_path / "r.hea").write_text("r/5 2 250 6\nl 0\na 2\n~ 1\nb 1\nc 2\n")
    np.testing.assert_array_equal(
        read_recording(tmp_path / "r.hea").microvolts(), [5, 10, np.nan, np.nan, 2, 4]
    )


def test_wfdb_longer_than_a_chunk(tmp_path):
    counts = np.arange(700_001) % 30_000
    path = write_wfdb(tmp_path, "r", "r 1 250 700001\nr.dat 16\n", counts)
    np.testing.assert_array_equal(counts_of(read_recording(path)), counts)


def test_wfdb_with_a_file_missing_or_cut_short(tmp_path):
    path = write_wfdb(tmp_path, "r", "r 1 250 1000\nr.dat 16\n", [0] * 10)
    with pytest.raises(RecordingError, match="damaged or incomplete"):
        read_recording(path).microvolts()
    path.unlink()
    with pytest.raises(RecordingError, match=r"r\.hea is not beside it"):
        read_recording(tmp_path / "r.dat")


def test_edf_gives_the_ecg_among_other_signals_as_edfio_reads_it(tmp_path):
    path = write_edf(tmp_path / "night.rec")
    recording = read_recording(path)
    assert (recording.lead, recording.sample_rate_hz, recording.start_at) == ("ECG II", 250, None)
    np.testing.assert_allclose(recording.microvolts(), edfio.read_edf(path).signals[1].data * 1000, atol=1e-9)


def test_bdf_has_24_bits(tmp_path):
    signal = edfio.BdfSignal(COUNTS[:, 0] * 100.0, 250, label="EKG", physical_dimension="uV")
    edfio.Bdf([signal]).write(tmp_path / "r.bdf")
    np.testing.assert_allclose(read_recording(tmp_path / "r.bdf").microvolts(), COUNTS[:, 0] * 100, atol=1e-3)


def test_discontinuous_edf_has_its_gap(tmp_path):
    path = write_edf(tmp_path / "r.edf")
    whole = read_recording(path).microvolts()
    path.write_bytes(path.read_bytes().replace(b"EDF+C", b"EDF+D").replace(b"+3\x14\x14", b"+9\x14\x14"))
    np.testing.assert_array_equal(
        read_recording(path).microvolts(), [*whole[:750], *[np.nan] * 1500, *whole[750:]]
    )
    path.write_bytes(path.read_bytes().replace(b"+9\x14\x14", b"+0\x14\x14"))
    with pytest.raises(RecordingError, match="overlap"):
        read_recording(path)


@pytest.mark.parametrize("syntax", [ExplicitVRLittleEndian, ImplicitVRLittleEndian])
@pytest.mark.parametrize("undefined_length", [False, True])
def test_dicom_is_scaled_and_leaves_out_derived_groups(tmp_path, syntax, undefined_length):
    leads = read_leads(write_dicom(tmp_path / "IM0001", syntax, undefined_length))
    assert [(lead.lead, lead.sample_rate_hz) for lead in leads] == [("I", 500), ("V1", 500)]
    np.testing.assert_array_equal(leads[1].microvolts(), np.where(COUNTS == 7, np.nan, COUNTS * 2 + 10)[:, 1])


@pytest.mark.parametrize("write", [write_edf, write_dicom])
def test_a_file_cut_short_is_refused(tmp_path, write):
    path = write(tmp_path / "r")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(RecordingError, match="cut short"):
        read_recording(path)


@pytest.mark.filterwarnings("ignore:::pydicom")
@pytest.mark.parametrize("write", [write_edf, write_dicom])
@given(changes=st.dictionaries(st.integers(130, 1200), st.sampled_from(b"\0\xff -.019e"), max_size=6))
def test_a_damaged_header_is_read_or_refused(tmp_path_factory, write, changes):
    path = write(tmp_path_factory.mktemp("damaged") / "r")
    path.write_bytes(bytes(changes.get(place, byte) for place, byte in enumerate(path.read_bytes())))
    try:
        recording = read_recording(path)
        sound = len(recording.microvolts()) == recording.sample_count
    except RecordingError as error:
        sound = len(str(error).splitlines()) == 1
    assert sound


def test_real_files_agree_with_their_libraries(data_dir):
    path = data_dir / "formats/dicom-ecg/anonymous_ecg.dcm"
    leads = read_leads(path)
    assert [lead.lead for lead in leads[:4]] == ["I", "II", "III", "aVR"]
    np.testing.assert_array_equal(
        [lead.microvolts() for lead in leads], pydicom.dcmread(path).waveform_array(0).T
    )
    for name in ("formats/wfdb-212/cu01", "formats/wfdb-mat/JS00001", "cudb/cu02"):
        expected = wfdb.read_record(data_dir / name, layout="uniform").signals.values.T * 1000
        np.testing.assert_allclose([lead.microvolts() for lead in read_leads(data_dir / name)], expected)
    with pytest.raises(RecordingError, match="without an ECG waveform"):
        read_recording(data_dir / "formats/dicom-echo/examples_ybr_color.dcm")
