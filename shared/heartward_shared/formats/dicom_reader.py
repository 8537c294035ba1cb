"""DICOM ECG waveforms: 12-lead, general and ambulatory."""

import re
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset
from pydicom.filereader import data_element_generator, read_dataset, read_partial
from pydicom.tag import BaseTag, ItemTag, Tag
from pydicom.valuerep import DT

from heartward_shared.formats.channels import Channel, Samples
from heartward_shared.formats.recording import CHUNK_SAMPLES, MISSING, Counts, RecordingError

_WAVEFORM_SEQUENCE = Tag("WaveformSequence")
_WAVEFORM_DATA = Tag("WaveformData")
_UNDEFINED_LENGTH = 0xFFFF_FFFF
_SAMPLE_TYPES = {"SB": "i1", "UB": "u1", "SS": "<i2", "US": "<u2", "SL": "<i4"}
_LEAD = re.compile(r"^Lead (\S+)(?: \(Einthoven\))?$|^(aV[RLF]), augmented.*")


def read_channels(path: Path) -> list[Channel]:
    """List each multiplex group's channels. Derived groups, such as median beats, give way to others."""
    with path.open("rb") as file:
        study = read_partial(file, stop_when=lambda tag, vr, length: tag >= _WAVEFORM_SEQUENCE)
        syntax = study.file_meta.TransferSyntaxUID
        if syntax.is_deflated or not syntax.is_little_endian:
            raise RecordingError(f"it is stored as {syntax.name}; save it as plain little endian")
        groups = list(_read_groups(file, implicit=syntax.is_implicit_VR))
    if not groups:
        raise RecordingError("it is a DICOM file without an ECG waveform")
    original = [(group, data) for group, data in groups if group.get("WaveformOriginality") != "DERIVED"]
    return [
        Channel(
            _name(channel, index), _unit(channel), partial(_load, path, group, data, index, _start_at(study))
        )
        for group, data in original or groups
        for index, channel in enumerate(group.ChannelDefinitionSequence)
    ]


def _read_groups(file: BinaryIO, *, implicit: bool) -> Iterator[tuple[Dataset, range]]:
    """Give each multiplex group with the place of its samples, which `dcmread` would load whole."""
    opening = file.read(8 if implicit else 12)
    if len(opening) < 8 or _tag(opening) != _WAVEFORM_SEQUENCE:
        return
    while len(item := file.read(8)) == 8 and _tag(item) == ItemTag:
        start, length = file.tell(), int.from_bytes(item[4:], "little")
        group = read_dataset(
            file, implicit, True, stop_when=lambda tag, vr, length: tag == _WAVEFORM_DATA, at_top_level=False
        )
        data = next(data_element_generator(file, implicit, True, defer_size=1), None)
        if not isinstance(data, RawDataElement) or data.tag != _WAVEFORM_DATA:
            raise RecordingError("one of its waveforms has no samples")
        yield group, range(data.value_tell, data.value_tell + data.length)
        if length == _UNDEFINED_LENGTH:
            read_dataset(file, implicit, True, at_top_level=False)
        else:
            file.seek(start + length)


def _tag(element: bytes) -> BaseTag:
    return Tag(int.from_bytes(element[:2], "little"), int.from_bytes(element[2:4], "little"))


def _name(channel: Dataset, index: int) -> str:
    sources = channel.get("ChannelSourceSequence")
    meaning = (sources[0].get("CodeMeaning") if sources else None) or channel.get("ChannelLabel") or index + 1
    return _LEAD.sub(r"\1\2", str(meaning))


def _unit(channel: Dataset) -> str | None:
    units = channel.get("ChannelSensitivityUnitsSequence")
    return str(units[0].CodeValue) if units and channel.get("ChannelSensitivity") else None


def _start_at(study: Dataset) -> datetime | None:
    text = str(study.get("AcquisitionDateTime") or "")
    return datetime.fromisoformat(DT(text).isoformat()) if re.fullmatch(r"\d{14}[-+.\d]*", text) else None


def _load(path: Path, group: Dataset, data: range, index: int, start_at: datetime | None) -> Samples:
    if group.WaveformSampleInterpretation not in _SAMPLE_TYPES:
        raise RecordingError(
            f"its samples are of the type {group.WaveformSampleInterpretation}, which no ECG uses"
        )
    sample_type = np.dtype(_SAMPLE_TYPES[group.WaveformSampleInterpretation])
    width, sample_count = int(group.NumberOfWaveformChannels), int(group.NumberOfWaveformSamples)
    row_bytes = width * sample_type.itemsize
    if sample_count * row_bytes > min(len(data), path.stat().st_size - data.start):
        raise RecordingError(f"it is cut short: it lists {sample_count:,} samples, and holds fewer")
    channel = group.ChannelDefinitionSequence[index]
    step = float(channel.get("ChannelSensitivity") or 1) * float(
        channel.get("ChannelSensitivityCorrectionFactor") or 1
    )
    padding = np.frombuffer(group.get("WaveformPaddingValue") or b"", sample_type)[:1]

    def chunks() -> Iterator[Counts]:
        with path.open("rb") as file:
            file.seek(data.start)
            rows = CHUNK_SAMPLES // width + 1
            for first in range(0, sample_count, rows):
                block = np.frombuffer(file.read(min(rows, sample_count - first) * row_bytes), sample_type)
                counts = block[index::width].astype(np.int32)
                counts[np.isin(counts, padding)] = MISSING
                yield counts

    zero_count = round(-float(channel.get("ChannelBaseline") or 0) / step)
    return Samples(float(group.SamplingFrequency), step, zero_count, sample_count, chunks, start_at)
