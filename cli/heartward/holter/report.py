"""The Holter report: the same pages as a PDF, or as one HTML file."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import matplotlib
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from heartward.holter.overview import draw_overview, trend_of
from heartward.holter.page import LEFT_MM, MUTED, RIGHT_MM, Page
from heartward.holter.strips import STRIP_PITCH_MM, choose_strips, cut_strips, draw_strip
from heartward.holter.study import Study
from heartward_shared.errors import HeartwardError

_STRIPS_ON_A_PAGE = 4
# What fits beside the page number; a longer path keeps its end.
_NAME_CHARACTERS = 70
_HTML_START = b"""<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Holter report</title>
<meta name="viewport" content="width=device-width">
<style>
@page { size: A4 landscape; margin: 0 }
body { margin: 0 }
svg { display: block; width: 297mm; height: 210mm; break-inside: avoid }
@media screen {
  body { background: #e6e9ed }
  svg { max-width: 100%; height: auto; margin: 1rem auto; box-shadow: 0 1px 4px #0004 }
}
</style>
"""

AddPage = Callable[[Figure], None]


@contextmanager
def open_report(path: Path) -> Iterator[Callable[[Study], None]]:
    """Give a function that adds a study's pages. An earlier report is replaced only by a whole one."""
    container = {".pdf": _pdf, ".html": _html, ".htm": _html}.get(path.suffix.lower())
    if container is None:
        raise HeartwardError(f"the report's name must end in .pdf or .html, and {path.name} does not")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft, written = path.with_name(f"{path.name}.part"), False

    def write(study: Study) -> None:
        nonlocal written
        with warnings.catch_warnings(), matplotlib.rc_context({"svg.fonttype": "none"}):
            # The font lacks some scripts, so a PDF shows boxes in such a file's name.
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            for page in _pages(study):
                add_page(page.figure)
                page.figure.clear()
                written = True

    try:
        with draft.open("wb") as file, container(file) as add_page:
            yield write
        if written:
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _pdf(file: BinaryIO) -> Iterator[AddPage]:
    with PdfPages(file, metadata={"Title": "Holter report", "Creator": "Heartward"}) as pages:
        yield pages.savefig


@contextmanager
def _html(file: BinaryIO) -> Iterator[AddPage]:
    def add_page(figure: Figure) -> None:
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
        file.write(b"<svg" + svg.getvalue().partition(b"<svg")[2])

    file.write(_HTML_START)
    yield add_page


def _pages(study: Study) -> Iterator[Page]:
    trend = trend_of(study.result)
    strips, notes = choose_strips(study, trend)
    page_count = 1 + -(-len(strips) // _STRIPS_ON_A_PAGE)
    name = study.file if len(study.file) <= _NAME_CHARACTERS else f"…{study.file[-_NAME_CHARACTERS:]}"
    signals = cut_strips(study.recording, strips)
    for number in range(1, page_count + 1):
        page = Page()
        page.text(RIGHT_MM, 204, f"{name}  ·  page {number} of {page_count}", 7.5, MUTED, ha="right")
        if number == 1:
            page.text(RIGHT_MM, 19, Path(name).name, 13, ha="right")
            models = ", ".join(f"{model} {version}" for model, version in study.result.model_versions.items())
            page.text(RIGHT_MM, 26, f"Heartward, with models {models}", 8, MUTED, ha="right")
            draw_overview(page, study, trend)
        else:
            page.text(LEFT_MM, 11, "; ".join(notes), 7.5, MUTED)
            page.text(
                LEFT_MM,
                204,
                "Beats: N normal, S supraventricular, V ventricular, F fusion, Q other",
                7.5,
                MUTED,
            )
            for row, (strip, microvolts) in enumerate(islice(signals, _STRIPS_ON_A_PAGE)):
                draw_strip(page, 13 + row * STRIP_PITCH_MM, study, strip, microvolts)
        yield page
