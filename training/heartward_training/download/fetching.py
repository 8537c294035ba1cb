"""Listing one database's files, fetching them, and unpacking its archives."""

import re
import shutil
import zipfile
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import msgspec

from heartward_training.download.catalogue import Database, Publisher
from heartward_training.download.transfer import MAX_FILE_BYTES, DownloadError, NotPublishedError, Transfers

# Written last, so it also marks a finished download.
SOURCE_FILE = "SOURCE.txt"
_CHECKSUMS = "SHA256SUMS.txt"
_LICENCE = r"LICENSE(\.txt)?"
# Hides the round trip between small files, and is few enough to be polite.
_CONNECTIONS = 4
_CAMUS_PATIENTS, _CAMUS_SPLITS = "63fde55f73e9f004868fb7ac", "66e27d12961576b1bad4e4e1"


@dataclass(frozen=True, slots=True)
class _File:
    url: str
    name: str
    sha256: str | None = None


class _GirderFolder(msgspec.Struct):
    name: str
    id: str = msgspec.field(name="_id")


def is_complete(database: Database, data_dir: Path) -> bool:
    """Whether a download of this database ran to its end."""
    return (data_dir / database.name / SOURCE_FILE).is_file()


def download(
    database: Database, data_dir: Path, *, mirror: str | None = None, progress: Callable[[int, int], None]
) -> None:
    """Fetch whatever of a database is absent or damaged, telling `progress` how many files are done."""
    folder = data_dir / database.name
    list_files = _camus_files if database.publisher is Publisher.GIRDER else _files
    transfers, pool = Transfers(mirror), ThreadPoolExecutor(_CONNECTIONS)
    try:
        files = list_files(database, folder, transfers)
        jobs = [pool.submit(_fetch, file, database, folder, transfers) for file in files]
        for done, job in enumerate(as_completed(jobs), 1):
            job.result()
            progress(done, len(jobs))
        (folder / SOURCE_FILE).write_text(_source(database), encoding="utf-8")
    except OSError as error:
        raise DownloadError(f"cannot store it in {folder}: {error}") from error
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        transfers.close()
        pool.shutdown()


def _files(database: Database, folder: Path, transfers: Transfers) -> list[_File]:
    sums = _checksums(database, folder, transfers) if database.publisher is Publisher.PHYSIONET else {}
    names = list(database.files) or [name for name in sums if re.fullmatch(database.wanted, name)]
    if not names:
        (folder / _CHECKSUMS).unlink(missing_ok=True)
        raise DownloadError(f"{database.url}/{_CHECKSUMS} lists none of the files that were expected")
    names += [name for name in sums if re.fullmatch(_LICENCE, name)]
    return [_File(f"{database.url}/{name}", name, sums.get(name)) for name in names]


def _checksums(database: Database, folder: Path, transfers: Transfers) -> dict[str, str]:
    try:
        transfers.fetch(f"{database.url}/{_CHECKSUMS}", folder / _CHECKSUMS)
    except NotPublishedError:
        if database.files:
            return {}
        raise
    text = (folder / _CHECKSUMS).read_text(encoding="utf-8", errors="replace")
    return {name: digest for digest, name in re.findall(r"(?m)^([0-9a-f]{64}) +\*?(?:\./)?(\S+)$", text)}


def _camus_files(database: Database, folder: Path, transfers: Transfers) -> list[_File]:
    """An archive for each patient, so that a broken download loses little, and one of the splits."""
    listing = folder / "patients.json"
    transfers.fetch(f"{database.url}/folder?parentType=folder&parentId={_CAMUS_PATIENTS}&limit=1000", listing)
    try:
        patients = msgspec.json.decode(listing.read_bytes(), type=list[_GirderFolder])
    except msgspec.DecodeError as error:
        raise DownloadError(f"{database.url} gave no list of patients: {error}") from error
    finally:
        listing.unlink()
    places = {patient.id: f"database_nifti/{patient.name}" for patient in patients if patient.name.isalnum()}
    return [
        _File(f"{database.url}/folder/{each}/download", f"{place}/download.zip")
        for each, place in ({_CAMUS_SPLITS: "database_split"} | places).items()
    ]


def _fetch(file: _File, database: Database, folder: Path, transfers: Transfers) -> None:
    path = folder / file.name
    if path.suffix != ".zip":
        transfers.fetch(file.url, path, file.sha256)
        return
    # An archive is dropped once unpacked, and this list of its members stands for it.
    unpacked = path.with_suffix(".unpacked")
    if unpacked.is_file() and all(
        path.with_name(name).is_file() for name in unpacked.read_text("utf-8").split()
    ):
        return
    transfers.fetch(file.url, path, file.sha256)
    try:
        names = _unpack(path, database.wanted)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        path.unlink()
        raise DownloadError(f"{file.url} is not the archive that was expected: {error}") from error
    unpacked.write_text("\n".join(names), "utf-8")
    path.unlink()


def _unpack(path: Path, wanted: str) -> list[str]:
    """Put the wanted members beside the archive, without their folders."""
    with zipfile.ZipFile(path) as archive:
        named = {PurePosixPath(member.filename).name: member for member in archive.infolist()}
        members = {name: member for name, member in named.items() if re.fullmatch(wanted, name)}
        if not members or sum(member.file_size for member in members.values()) > MAX_FILE_BYTES:
            raise zipfile.BadZipFile("it holds none of the files, or far too much")
        for name, member in members.items():
            part = path.with_name(f"{name}.part")
            with archive.open(member) as source, part.open("wb") as target:
                shutil.copyfileobj(source, target)
            part.replace(path.with_name(name))
    return list(members)


def _source(database: Database) -> str:
    also = "; and Goldberger 2000, for PhysioNet" if database.publisher is Publisher.PHYSIONET else ""
    terms = f", {database.terms}" if database.terms else ""
    return (
        f"{database.holds}\nFrom: {database.url}\n"
        f"Licence: {database.licence}{terms}\nCite: {database.credit}{also}\n"
    )
