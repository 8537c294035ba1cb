"""A day of ECG in each format through `heartward analyze`: CPU time and peak memory, and the reader's share.

Run as `python benchmarks/long_recordings.py [HOURS] [FORMAT]...`, with HEARTWARD_DATA set. It repeats MIT-BIH
record 100, and needs 1 GB of temporary disk.
"""

import os
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

READ_ONLY = """
import sys
from heartward_shared.formats import read_recording
for chunk in read_recording(sys.argv[1]).microvolt_chunks():
    pass
"""
FORMATS = ("wfdb", "edf", "dicom", "csv-values", "csv-seconds", "csv-dates")
RATE_HZ = 360
HALF_HOUR = 1800 * RATE_HZ


def write(form: str, hours: float, folder: Path) -> Path:
    """Write the recording. It runs apart, as a child inherits the peak memory of its parent."""
    import numpy as np
    from pydicom import Dataset
    from pydicom.dataset import FileMetaDataset
    from pydicom.uid import AmbulatoryECGWaveformStorage, ExplicitVRLittleEndian

    from heartward_shared.formats import read_recording
    from heartward_shared.formats.export import EcgSegment, write_csv, write_edf, write_wfdb

    source = read_recording(Path(os.environ["HEARTWARD_DATA"], "mitdb/100.hea"))
    counts = np.concatenate(list(source.count_chunks()))[:HALF_HOUR] - source.zero_count
    repeats, path = round(hours * 2), folder / "day"
    exports: dict[str, Callable[..., list[Path]]] = {
        "wfdb": write_wfdb,
        "edf": write_edf,
        "csv-dates": write_csv,
    }
    if form in exports:
        starts_us = (1_800_000_000_000_000 + index * 1_800_000_000 for index in range(repeats))
        return exports[form]((EcgSegment(start, RATE_HZ, counts, 5) for start in starts_us), path)[0]
    if form == "dicom":
        unit, channel, group, study = Dataset(), Dataset(), Dataset(), Dataset()
        unit.CodeValue, channel.ChannelSensitivity, channel.ChannelSensitivityUnitsSequence = "uV", 5, [unit]
        group.NumberOfWaveformChannels, group.NumberOfWaveformSamples = 1, HALF_HOUR * repeats
        group.SamplingFrequency, group.WaveformSampleInterpretation = RATE_HZ, "SS"
        group.ChannelDefinitionSequence = [channel]
        group.add_new("WaveformData", "OW", counts.astype("<i2").tobytes() * repeats)
        study.file_meta = FileMetaDataset()
        study.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        study.SOPClassUID, study.SOPInstanceUID, study.WaveformSequence = (
            AmbulatoryECGWaveformStorage,
            "1.2",
            [group],
        )
        study.save_as(path, enforce_file_format=True)
        return path
    values = [f"{count / 200}\n" for count in counts.tolist()]
    with path.open("w") as file:
        file.write("Sample rate: 360 Hz\nECG (mV)\n" if form == "csv-values" else "time (s),ECG (mV)\n")
        for first in range(0, HALF_HOUR * repeats, HALF_HOUR):
            timed = (f"{index / RATE_HZ:.4f},{value}" for index, value in enumerate(values, first))
            file.write("".join(values if form == "csv-values" else timed))
    return path


def cost(*arguments: str) -> str:
    """Run Python, and give the CPU time and peak memory that it took."""
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    child = os.posix_spawn(sys.executable, [sys.executable, *arguments], os.environ, file_actions=quiet)
    _, status, usage = os.wait4(child, 0)
    return (
        "failed" if status else f"{usage.ru_utime + usage.ru_stime:5.1f} s {usage.ru_maxrss / 1024:4.0f} MB"
    )


def main() -> None:
    """Print a line for each format."""
    hours = float(sys.argv[1]) if len(sys.argv) > 1 else 24
    for form in sys.argv[2:] or FORMATS:
        with TemporaryDirectory() as folder:
            with ProcessPoolExecutor(1) as pool:
                path = pool.submit(write, form, hours, Path(folder)).result()
            size_mb = sum(file.stat().st_size for file in path.parent.iterdir()) / 1e6
            read, analysed = (
                cost("-c", READ_ONLY, str(path)),
                cost("-m", "heartward", "analyze", "--json", str(path)),
            )
            print(f"{form:12}{size_mb:6.0f} MB   reading {read}   analyze {analysed}", flush=True)


if __name__ == "__main__":
    main()
