"""The header of an EDF or BDF file, which is all fixed-width text.

edfio maps or loads a whole file and cannot write one with gaps, so recordings are read and written here,
record by record. The tests check both against edfio.
"""

# Each field's width, in the file's order.
FILE_FIELDS = {
    "version": 8,
    "patient": 80,
    "recording": 80,
    "start_date": 8,
    "start_time": 8,
    "header_bytes": 8,
    "variant": 44,
    "record_count": 8,
    "record_duration_s": 8,
    "signal_count": 4,
}
# The file gives one field for all signals, then the next field.
SIGNAL_FIELDS = {
    "label": 16,
    "transducer": 80,
    "unit": 8,
    "physical_min": 8,
    "physical_max": 8,
    "digital_min": 8,
    "digital_max": 8,
    "prefiltering": 80,
    "samples_per_record": 8,
    "reserved": 32,
}
BLOCK_BYTES = 256
ANNOTATIONS = "EDF Annotations"
# The annotation that tells signal from the padding of the last record.
RECORDING_ENDS = "Recording ends"

Fields = dict[str, str]


def unpack(block: bytes, widths: dict[str, int], count: int) -> list[Fields]:
    """Split a header block into the fields of `count` entries."""
    text, position = block.decode("latin-1"), 0
    entries: list[Fields] = [{} for _ in range(count)]
    for name, width in widths.items():
        for entry in entries:
            entry[name] = text[position : position + width].strip(" \0")
            position += width
    return entries


def pack(entries: list[Fields], widths: dict[str, int]) -> bytes:
    """Join entries into a header block, cutting what is too long and leaving absent fields blank."""
    fields = (entry.get(name, "")[:width].ljust(width) for name, width in widths.items() for entry in entries)
    return "".join(fields).encode("ascii", errors="replace")
