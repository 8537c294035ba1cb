"""A sheet of A4 on its side, drawn on in millimetres from its top left corner."""

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import Affine2D
from numpy.typing import ArrayLike

from heartward.holter.text import printable
from heartward_shared.alerts import Priority

WIDTH_MM, HEIGHT_MM = 297, 210
LEFT_MM, RIGHT_MM = 16, 281
INK, MUTED, RULE = "#17202a", "#5d6874", "#d5dae0"
PRIORITY_COLOURS = {Priority.HIGH: "#c62828", Priority.MEDIUM: "#a86a00", Priority.LOW: "#00798c"}
_MM_PER_INCH = 25.4


class Page:
    """Widths of lines and sizes of text are in points."""

    def __init__(self) -> None:
        self.figure = Figure(figsize=(WIDTH_MM / _MM_PER_INCH, HEIGHT_MM / _MM_PER_INCH))
        self._mm = Affine2D().scale(1 / WIDTH_MM, -1 / HEIGHT_MM).translate(0, 1) + self.figure.transFigure

    def text(self, x: float, y: float, text: str, size: float = 9, colour: str = INK, **style: Any) -> None:
        """Write on the baseline `y`."""
        self.figure.text(
            x, y, printable(text), size=size, color=colour, transform=self._mm, parse_math=False, **style
        )

    def curve(self, x: ArrayLike, y: ArrayLike, colour: str, width: float, **style: Any) -> None:
        """Draw a line, broken at each NaN."""
        self.figure.add_artist(Line2D(x, y, color=colour, linewidth=width, transform=self._mm, **style))

    def grid(
        self, xs: ArrayLike, ys: ArrayLike, box: tuple[float, float, float, float], colour: str, width: float
    ) -> None:
        """Rule the box (left, top, right, bottom) at these places."""
        left, top, right, bottom = box
        lines = [((x, top), (x, bottom)) for x in np.ravel(xs)] + [
            ((left, y), (right, y)) for y in np.ravel(ys)
        ]
        self.figure.add_artist(
            LineCollection(lines, colors=colour, linewidths=width, transform=self._mm, zorder=1)
        )

    def bars(self, boxes: list[tuple[float, float, float, float]], colour: str) -> None:
        """Fill boxes, each given as (left, top, right, bottom)."""
        corners = [
            ((left, top), (right, top), (right, bottom), (left, bottom)) for left, top, right, bottom in boxes
        ]
        self.figure.add_artist(
            PolyCollection(corners, facecolors=colour, linewidths=0, transform=self._mm, zorder=1.5)
        )
