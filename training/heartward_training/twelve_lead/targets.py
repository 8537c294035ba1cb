"""Turn records' labels into the networks' targets."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from heartward_analysis.twelve_lead.classes import NAMES, SUPERCLASSES
from heartward_training.twelve_lead.datasets import Entry, Source

# With fewer examples a class can be neither learnt nor calibrated, and is reported as unsupported.
MIN_EXAMPLES = 20
# A finer label that only teaches is worth having with fewer.
MIN_TEACHING_EXAMPLES = 10


def choose_labels(entries: Sequence[Entry]) -> tuple[list[str], list[str]]:
    """Give the classes to serve, and the labels that only teach."""
    counts = Counter(label for entry in entries for label in entry.labels)
    served = [code for code in NAMES if code in SUPERCLASSES or counts[code] >= MIN_EXAMPLES]
    return served, sorted(
        label for label, count in counts.items() if count >= MIN_TEACHING_EXAMPLES and label not in served
    )


def label_table(
    entries: Sequence[Entry], labels: Sequence[str]
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Give which labels each record has, and which it could have had.

    A database that never uses a label says nothing about it; nor does a record with no superclass of those.
    """
    present = np.array([[label in entry.labels for label in labels] for entry in entries])
    sources = np.array([entry.source for entry in entries])
    asked = np.zeros_like(present)
    for source in Source:
        asked[sources == source] = present[sources == source].any(axis=0)
    superclass = np.isin(labels, list(SUPERCLASSES))
    asked[:, superclass] &= present[:, superclass].any(axis=1, keepdims=True)
    return present, asked
