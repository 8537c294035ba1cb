"""Reading and writing the files that hold recordings."""

from heartward_shared.formats.reading import read_leads, read_recording
from heartward_shared.formats.recording import MISSING, Recording, RecordingError

__all__ = ["MISSING", "Recording", "RecordingError", "read_leads", "read_recording"]
