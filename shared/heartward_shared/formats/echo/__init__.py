"""The files that echo labs produce: DICOM, video and still pictures."""

from heartward_shared.formats.echo.clip import (
    MAX_FILE_BYTES,
    MAX_FRAMES,
    SIMULATED_MARK,
    EchoClip,
    EchoFileError,
    EchoIdentity,
)
from heartward_shared.formats.echo.reading import read_echo, read_echo_file

__all__ = [
    "MAX_FILE_BYTES",
    "MAX_FRAMES",
    "SIMULATED_MARK",
    "EchoClip",
    "EchoFileError",
    "EchoIdentity",
    "read_echo",
    "read_echo_file",
]
