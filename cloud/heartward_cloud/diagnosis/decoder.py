"""The process that `intake` starts: an `Upload` on standard input, and a `Decoded` or a refusal out.

Each kind of study imports only its own libraries, since an upload waits for them.
"""

import os
import re
import sys
import warnings
from collections.abc import Iterator
from dataclasses import astuple
from datetime import date, datetime
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory

import msgspec
from pydicom import dcmread
from pydicom.misc import is_dicom

from heartward_cloud.diagnosis.upload import Claim, Decoded, StudyKind, Upload, UploadedFile
from heartward_cloud.errors import InvalidError
from heartward_shared.errors import HeartwardError

# Live analysis on the same machine comes first.
NICENESS = 5
# Well inside every file system's limit, in any script.
MAX_NAME_CHARACTERS = 60
_IDENTITY_TAGS = ["PatientID", "PatientName", "PatientBirthDate"]


def decode_echo(upload: Upload) -> Decoded:
    """Crop a study's loops and stills to their sectors, holding one file in memory at a time."""
    from heartward_analysis.echo import View, prepare_study
    from heartward_shared.formats.echo import EchoClip, read_echo

    claims: list[Claim] = []
    dates: list[datetime] = []

    def clips(view: View) -> Iterator[EchoClip]:
        for file in upload.files:
            if file.field == view:
                clip = read_echo(_content(file), file.name)
                claims.extend([Claim(*astuple(clip.identity))] if clip.identity else [])
                dates.extend([clip.acquired_at] if clip.acquired_at else [])
                yield clip

    study = prepare_study({view: clips(view) for view in View})
    return Decoded(study.to_bytes(), claims, min(dates, default=None), study.simulated)


def decode_twelve_lead(upload: Upload) -> Decoded:
    """Take ten seconds of signal from one file, or from a WFDB header and its signal files."""
    from heartward_analysis.twelve_lead.reader import first_readable
    from heartward_shared.formats import read_leads

    with TemporaryDirectory() as folder:
        paths = [Path(folder, _safe_name(file.name)) for file in upload.files]
        headers = [path for path in paths if path.suffix == ".hea"]
        if len(set(paths)) < len(paths) or (len(paths) > 1 and len(headers) != 1):
            raise InvalidError("send one recording: a single file, or one WFDB header with its signal files")
        for path, file in zip(paths, upload.files, strict=True):
            path.write_bytes(_content(file))
        path = (headers or paths)[0]
        try:
            leads = read_leads(path, sample_rate_hz=upload.sample_rate_hz, unit=upload.unit)
            strip = first_readable(leads)
            claims = [_dicom_claim(path)] if is_dicom(path) else []
        except HeartwardError as error:
            raise InvalidError(f"{path.name}: {_in_form_terms(str(error), folder)}") from None
    start_at = leads[0].start_at
    return Decoded(strip.to_bytes(), claims, start_at and start_at.astimezone())


def _content(file: UploadedFile) -> bytes:
    with os.fdopen(file.descriptor, "rb") as stream:
        stream.seek(0)
        return stream.read()


def _safe_name(name: str) -> str:
    return re.sub(r"[^\w. -]|^\.", "_", PureWindowsPath(name).name[-MAX_NAME_CHARACTERS:]) or "upload"


def _in_form_terms(cause: str, folder: str) -> str:
    """Name the form's fields instead of the command's options, and no path of the server."""
    for old, new in (("--sample-rate", "sample_rate_hz"), ("--unit", "unit"), (folder + os.sep, "")):
        cause = cause.replace(old, new)
    return cause


def _dicom_claim(path: Path) -> Claim:
    dataset = dcmread(path, specific_tags=_IDENTITY_TAGS)
    patient_id, name, born = (str(dataset.get(tag) or "").strip() for tag in _IDENTITY_TAGS)
    try:
        return Claim(patient_id, name, date.fromisoformat(born.replace(".", "")) if born else None)
    except ValueError:
        raise InvalidError("its PatientBirthDate is not a date in the form YYYYMMDD") from None


def main() -> None:
    """Decode one upload."""
    os.nice(NICENESS)
    # pydicom's warnings quote the values that they dislike, which may be a patient's name.
    warnings.simplefilter("ignore")
    upload = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=Upload)
    answer: Decoded | str
    try:
        answer = decode_echo(upload) if upload.kind is StudyKind.ECHO else decode_twelve_lead(upload)
    except HeartwardError as error:
        answer = str(error)
    sys.stdout.buffer.write(msgspec.msgpack.encode(answer))


if __name__ == "__main__":
    main()
