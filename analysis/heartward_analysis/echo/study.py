"""A study reduced to what the models need, which is also all that may be stored."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import msgspec
import numpy as np
import zstandard

from heartward_analysis.echo.results import EchoRefusedError, View
from heartward_analysis.echo.sector import FRAME_SIZE, Frames, find_sector
from heartward_shared.formats.echo import MAX_FRAMES, EchoClip

# A beat of each view exported frame by frame takes about 120 files.
MAX_STUDY_FILES = 256
# Two views of the longest loops; it bounds a job at about 100 MB and ten core-seconds.
MAX_STUDY_FRAMES = 2 * MAX_FRAMES
# Systole lasts about this long even at a fast rate, so a shorter loop would understate the contraction.
MIN_LOOP_S = 0.2


@dataclass(frozen=True, slots=True)
class Loop:
    """Sector frames of one view: a cine loop, or, unless `in_order`, stills."""

    view: View
    frames: Frames
    in_order: bool


@dataclass(frozen=True, slots=True)
class EchoStudy:
    """De-identified frames: no tags, file names or burnt-in text."""

    loops: tuple[Loop, ...]
    simulated: bool

    def to_bytes(self) -> bytes:
        """Pack the study without loss."""
        loops = [(loop.view, loop.frames.tobytes(), loop.in_order) for loop in self.loops]
        return zstandard.compress(msgspec.msgpack.encode((loops, self.simulated)))

    @classmethod
    def from_bytes(cls, packed: bytes) -> "EchoStudy":
        """Unpack what `to_bytes` gave."""
        loops, simulated = msgspec.msgpack.decode(
            zstandard.decompress(packed), type=tuple[list[tuple[View, bytes, bool]], bool]
        )
        return cls(
            tuple(
                Loop(view, np.frombuffer(pixels, np.uint8).reshape(-1, FRAME_SIZE, FRAME_SIZE), in_order)
                for view, pixels, in_order in loops
            ),
            simulated,
        )


def prepare_study(files: Mapping[View, Iterable[EchoClip]]) -> EchoStudy:
    """Crop and de-identify a study's clips, taking one loop at a time.

    Raises:
        EchoRefusedError: A clip shows no moving ultrasound sector, or the clips are not one patient's.
    """
    intake = _Intake()
    loops = tuple(loop for view, clips in files.items() for loop in _loops(view, map(intake.admit, clips)))
    if not loops:
        raise EchoRefusedError("a study needs the four-chamber view, the two-chamber view, or both")
    return EchoStudy(loops, intake.simulated)


class _Intake:
    """The checks that span a study's files."""

    def __init__(self) -> None:
        self.simulated = False
        self._file_count = self._frame_count = 0
        self._patient_ids: set[str] = set()

    def admit(self, clip: EchoClip) -> EchoClip:
        if self._file_count and clip.simulated != self.simulated:
            raise EchoRefusedError("the study mixes simulated files with real ones")
        self.simulated = clip.simulated
        self._file_count += 1
        self._frame_count += len(clip.frames)
        if self._file_count > MAX_STUDY_FILES or self._frame_count > MAX_STUDY_FRAMES:
            raise EchoRefusedError(
                f"a study may have {MAX_STUDY_FILES} files and {MAX_STUDY_FRAMES} frames at most"
            )
        if clip.identity and clip.identity.patient_id:
            self._patient_ids.add(clip.identity.patient_id)
        if len(self._patient_ids) > 1:
            raise EchoRefusedError(f"{clip.name}: its patient ID differs from that of the files before it")
        return clip


def _loops(view: View, clips: Iterable[EchoClip]) -> Iterator[Loop]:
    stills = []
    for clip in clips:
        if len(clip.frames) == 1:
            stills.append(clip)
            continue
        loop = Loop(view, _cropped(clip.name, clip.frames), in_order=len(clip.frames) > 2)
        if loop.in_order and clip.frame_rate_hz and len(clip.frames) / clip.frame_rate_hz < MIN_LOOP_S:
            raise EchoRefusedError(
                f"{clip.name}: a loop under {MIN_LOOP_S} s cannot show a whole contraction"
            )
        yield loop
    if stills:
        names = ", ".join(still.name for still in stills[:2]) + (" and others" if len(stills) > 2 else "")
        if len({still.frames.shape for still in stills}) > 1:
            raise EchoRefusedError(f"{names}: stills of one view must have the same size, to share a scale")
        yield Loop(view, _cropped(names, np.concatenate([still.frames for still in stills])), in_order=False)


def _cropped(name: str, frames: Frames) -> Frames:
    try:
        return find_sector(frames).crop(frames)
    except EchoRefusedError as error:
        raise EchoRefusedError(f"{name}: {error}") from None
