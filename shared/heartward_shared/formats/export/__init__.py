"""Writing a patient's ECG as EDF+, WFDB or CSV, in the memory of one segment.

Each writer takes segments in time order and a path without a suffix, and returns the files that it wrote.
A file has one sample rate and one scale, so a change of sensor, or segments that overlap, start another:
`name_2` and so on.
"""

from heartward_shared.formats.export.csv_writer import write_csv
from heartward_shared.formats.export.edf_writer import write_edf
from heartward_shared.formats.export.parts import EcgSegment
from heartward_shared.formats.export.wfdb_writer import write_wfdb

__all__ = ["EcgSegment", "write_csv", "write_edf", "write_wfdb"]
