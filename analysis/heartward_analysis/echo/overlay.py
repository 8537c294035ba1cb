"""Draw what was measured, for the doctor who checks it."""

from collections.abc import Mapping
from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from heartward_analysis.echo.beats import Beat
from heartward_analysis.echo.detector import Detection
from heartward_analysis.echo.results import View
from heartward_analysis.echo.sector import Mask

PANEL_PIXELS = 336
CAPTION_PIXELS = 30
LINE_PIXELS = 2
FONT_PIXELS = 14
# The picture is a palette of 128 greys and the colours below, which is a third of RGB's size and time.
GREY_COUNT = 128
WHITE = GREY_COUNT - 1
PHASE_COLOURS = {"end diastole": (86, 180, 233), "end systole": (230, 159, 0)}  # safe for colour blindness
PALETTE = [
    *(round(grey * 255 / WHITE) for grey in range(GREY_COUNT) for _ in "rgb"),
    *(level for colour in PHASE_COLOURS.values() for level in colour),
]


def draw_overlay(beats: Mapping[View, Beat], detections: Mapping[View, Detection], caption: str) -> bytes:
    """Give a PNG with a row for each view: both phases with their outline, or box if there is one."""
    sheet = Image.new("L", (2 * PANEL_PIXELS, len(beats) * PANEL_PIXELS + CAPTION_PIXELS))
    pen = ImageDraw.Draw(sheet)
    pen.font = ImageFont.load_default(FONT_PIXELS)
    labels = []
    for row, (view, beat) in enumerate(beats.items()):
        for phase, name in enumerate(PHASE_COLOURS):
            frame = beat.frames[phase]
            panel = Image.fromarray(frame // 2).resize((PANEL_PIXELS,) * 2, Image.Resampling.BILINEAR)
            if view in detections:
                box = detections[view].boxes[phase] * PANEL_PIXELS / len(frame)
                ImageDraw.Draw(panel).rectangle(box.tolist(), outline=GREY_COUNT + phase, width=LINE_PIXELS)
            else:
                panel.paste(GREY_COUNT + phase, mask=_edge(beat.cavities[phase]))
            left, top = phase * PANEL_PIXELS, row * PANEL_PIXELS + CAPTION_PIXELS
            sheet.paste(panel, (left, top))
            labels.append(((left + 8, top + 6), f"{view.upper()}\n{name}"))
    for corner, text in [((8, 6), caption), *labels]:
        pen.text(corner, text, fill=WHITE)
    sheet.putpalette(PALETTE)
    content = BytesIO()
    sheet.save(content, "PNG", compress_level=1)
    return content.getvalue()


def _edge(cavity: Mask) -> Image.Image:
    soft = Image.fromarray(cavity.astype(np.uint8) * 255).resize(
        (PANEL_PIXELS,) * 2, Image.Resampling.BICUBIC
    )
    inside = np.asarray(soft) > 127
    return Image.fromarray(inside & ~ndimage.minimum_filter(inside, 2 * LINE_PIXELS + 1))
