"""Opening a recording in any format."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from os import PathLike
from pathlib import Path

from heartward_shared.formats.channels import RATE_TOLERANCE, Channel, rescale
from heartward_shared.formats.leads import ecg_leads, find_lead
from heartward_shared.formats.recording import MAX_CHANNELS, MAX_DURATION_S, Counts, Recording, RecordingError
from heartward_shared.formats.units import microvolts_per
from heartward_shared.frames import MAX_SAMPLE_RATE_HZ, MIN_SAMPLE_RATE_HZ

_SIZED_UNIT = re.compile(r"(\d*\.?\d+(?:e-?\d+)?)?\s*(.*)", re.DOTALL)
_EDF_STARTS = (b"0       ", b"\xffBIOSEMI")
_WFDB_SIGNAL_SUFFIXES = (".dat", ".mat")


def read_recording(
    path: str | PathLike[str],
    *,
    lead: str | None = None,
    sample_rate_hz: float | None = None,
    unit: str | None = None,
) -> Recording:
    """Open one lead of a recording, by default its first ECG lead.

    `sample_rate_hz` and `unit` (`uV`, `mV`, `V`, or a count's size, like `4.88uV`) supply what the file does
    not say, and must not contradict what it does say.
    Raises `RecordingError`, here or while the samples are read.
    """
    path = Path(path)
    with _explained():
        channels = _read_channels(path)
        channel = ecg_leads(channels)[0] if lead is None else find_lead(channels, lead)
        return _open(path, channel, sample_rate_hz, unit)


def read_leads(
    path: str | PathLike[str], *, sample_rate_hz: float | None = None, unit: str | None = None
) -> list[Recording]:
    """Open every ECG lead of a recording, in the file's order. The options are those of `read_recording`."""
    path = Path(path)
    with _explained():
        return [_open(path, channel, sample_rate_hz, unit) for channel in ecg_leads(_read_channels(path))]


def _read_channels(path: Path) -> list[Channel]:
    reader, source = _identify(path)
    # Each format's library takes a while to load, so only the one in use is.
    channels: list[Channel] = import_module(f"{__package__}.{reader}").read_channels(source)
    if not channels:
        raise RecordingError("it holds no signal")
    if len(channels) > MAX_CHANNELS:
        raise RecordingError(f"it has {len(channels)} signals, and the limit is {MAX_CHANNELS}")
    return channels


def _identify(path: Path) -> tuple[str, Path]:
    """Name the module that reads this file, and the file it starts from."""
    if path.suffix == ".hea" and path.stat().st_size:
        return "wfdb_reader", path
    if not path.exists() and Path(f"{path}.hea").exists():
        return "wfdb_reader", Path(f"{path}.hea")
    if path.exists() and not path.is_file():
        raise RecordingError("it is a folder or a device, not a file")
    with path.open("rb") as file:
        start = file.read(256)
    if start[128:132] == b"DICM":
        return "dicom_reader", path
    if start.startswith(_EDF_STARTS) and b"\n" not in start:
        return "edf_reader", path
    if path.suffix.lower() in _WFDB_SIGNAL_SUFFIXES and path.with_suffix(".hea").exists():
        return "wfdb_reader", path.with_suffix(".hea")
    if path.suffix.lower() in _WFDB_SIGNAL_SUFFIXES and b"\0" in start:
        raise RecordingError(f"its rate and gain are in a WFDB header, and {path.stem}.hea is not beside it")
    return "text", path


def _open(path: Path, channel: Channel, sample_rate_hz: float | None, unit: str | None) -> Recording:
    samples = channel.load()
    if samples.sample_rate_hz is None and sample_rate_hz is None and channel.unit is None and unit is None:
        raise RecordingError(
            "it gives neither its sample rate nor its unit; give them with --sample-rate and --unit"
        )
    rate_hz = _settle_rate(samples.sample_rate_hz, sample_rate_hz)
    microvolts_per_unit = _settle_unit(channel, unit)
    step = float(f"{samples.units_per_count * microvolts_per_unit:.15g}")
    if not samples.sample_count:
        raise RecordingError("it holds no samples")
    if samples.sample_count / rate_hz > MAX_DURATION_S:
        days = samples.sample_count / rate_hz / 86_400
        raise RecordingError(f"it spans {days:,.0f} days, and the limit is {MAX_DURATION_S // 86_400}")
    if not math.isfinite(step) or not step:
        raise RecordingError(f"the gain of {channel.name!r} is zero or not a number")

    def chunks() -> Iterator[Counts]:
        with _explained():
            for counts in samples.chunks():
                yield counts if step > 0 else rescale(counts, 0, -1)

    zero_count = samples.zero_count if step > 0 else -samples.zero_count
    return Recording(
        path.stem,
        channel.name,
        rate_hz,
        abs(step),
        zero_count,
        samples.sample_count,
        chunks,
        samples.start_at,
    )


def _settle_unit(channel: Channel, option: str | None) -> float:
    stated = microvolts_per(channel.unit or "")
    if option is None:
        if stated is None:
            found = f"is in {channel.unit!r}, not a voltage" if channel.unit else "has no unit"
            raise RecordingError(f"{channel.name!r} {found}; give the unit with --unit uV, mV or V")
        return stated
    _, size, name, *_ = _SIZED_UNIT.split(option, maxsplit=1)
    given = float(size or 1) * (microvolts_per(name) or 0)
    if not given:
        raise RecordingError(
            f"{option!r} is not a unit of voltage; use uV, mV, V or a count's size, like 4.88uV"
        )
    if stated not in (None, given):
        raise RecordingError(f"it says {channel.name!r} is in {channel.unit}, but --unit says {option}")
    return given


def _settle_rate(stated_hz: float | None, option_hz: float | None) -> float:
    rate_hz = option_hz if stated_hz is None else stated_hz
    if rate_hz is None:
        raise RecordingError("it does not give its sample rate; give it with --sample-rate")
    if option_hz is not None and not math.isclose(rate_hz, option_hz, rel_tol=RATE_TOLERANCE):
        raise RecordingError(f"it is sampled at {rate_hz:g} Hz, but --sample-rate says {option_hz:g}")
    if not MIN_SAMPLE_RATE_HZ <= rate_hz <= MAX_SAMPLE_RATE_HZ:
        limits = f"{MIN_SAMPLE_RATE_HZ:g} to {MAX_SAMPLE_RATE_HZ:g} Hz"
        raise RecordingError(f"its sample rate is {rate_hz:g} Hz, and an ECG needs {limits}")
    return float(rate_hz)


@contextmanager
def _explained() -> Iterator[None]:
    """Turn whatever a format's library raises on a damaged file into a `RecordingError`."""
    try:
        yield
    except RecordingError:
        raise
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        raise RecordingError(f"{error.strerror or error}{where}") from error
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        raise RecordingError(f"it is damaged or incomplete: {cause}") from error
