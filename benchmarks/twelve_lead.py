"""Time the reading of one twelve-lead ECG on one core.

python benchmarks/twelve_lead.py $HEARTWARD_DATA/formats/wfdb-mat/JS00001.hea
"""

import sys
import time
import timeit

from heartward_analysis.twelve_lead.picture import draw
from heartward_analysis.twelve_lead.reader import TwelveLeadReader, first_readable
from heartward_shared.formats import read_leads

REPEATS = 5


def main(path: str) -> None:
    """Print each step's least CPU time."""
    reader = TwelveLeadReader()
    strip = first_readable(read_leads(path))
    reading = reader.read(strip)
    steps = {
        "open the file and find the beats": lambda: first_readable(read_leads(path)),
        "probabilities": lambda: reader.probabilities(reading.beats),
        f"probabilities and {len(reading.findings)} explanations": lambda: reader.read(strip),
        "picture": lambda: draw(reading),
    }
    for name, step in steps.items():
        least_s = min(timeit.repeat(step, timer=time.process_time, repeat=REPEATS, number=1))
        print(f"{name}: {least_s * 1000:.0f} ms")


if __name__ == "__main__":
    main(sys.argv[1])
