"""Echo files as labs export them, made from the phantom's frames."""

from functools import cache
from io import BytesIO

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from pydicom import Dataset, FileMetaDataset, encaps, uid

from heartward_shared.formats.echo import read_echo
from heartward_simulators.phantom import phantom_study

BURNT_IN = "DOE^JANE 1950-03-02"


@cache
def phantom_frames(ejection_fraction=60, view="a4c"):
    """One beat of 20 frames: end diastole is frame 0 and end systole frame 8."""
    [(name, content)] = phantom_study(ejection_fraction, seed=1)[view]
    return read_echo(content, name).frames


def on_screen(frames, *, text=BURNT_IN, text_at=((10, 8),), ink="white", size=(640, 480)):
    """Put frames on a scanner's screen, with a banner, a grey scale, an ECG trace and text."""
    screens = []
    for index, frame in enumerate(frames):
        screen = Image.new("RGB", (640, 480), (10, 10, 10))
        screen.paste(Image.fromarray(np.maximum(frame, 10)).resize((520, 376)), (60, 44))
        pen = ImageDraw.Draw(screen)
        pen.rectangle((0, 0, 640, 32), fill=(70, 70, 90))
        screen.paste(Image.linear_gradient("L").resize((16, 160)), (610, 60))
        pen.line([(60 + 4 * step, 455 - 25 * (step % 20 == index)) for step in range(120)], fill="lime")
        for corner in text_at:
            pen.text(corner, text, fill=ink, font=ImageFont.load_default(18))
        screens.append(np.asarray(screen.resize(size)))
    return np.stack(screens)


def picture_file(frame, kind="PNG", **options):
    content = BytesIO()
    Image.fromarray(frame).save(content, kind, **options)
    return content.getvalue()


def video_file(frames, container="mp4", codec="libx264", rate=25):
    content = BytesIO()
    with av.open(content, "w", format=container) as output:
        stream = output.add_stream(codec, rate, height=frames.shape[1], width=frames.shape[2])
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream.bit_rate = 8_000_000
        for frame in frames:
            output.mux(stream.encode(av.VideoFrame.from_image(Image.fromarray(frame))))
        output.mux(stream.encode())
    return content.getvalue()


def dicom_file(frames, syntax=uid.ExplicitVRLittleEndian, *, streams=None, **tags):
    """Write frames as DICOM; `streams` gives them already encoded in `syntax`."""
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID = uid.UltrasoundMultiFrameImageStorage
    dataset.Modality = "US"
    colour = frames.ndim == 4
    dataset.set_pixel_data(frames, "RGB" if colour else "MONOCHROME2", 8 * frames.itemsize)
    if syntax == uid.JPEGBaseline8Bit:
        streams = [picture_file(frame, "JPEG", quality=90, subsampling="4:2:2") for frame in frames]
        dataset.PhotometricInterpretation = "YBR_FULL_422" if colour else "MONOCHROME2"
    if streams:
        dataset.PixelData = encaps.encapsulate(streams)
    elif syntax.is_compressed:
        dataset.compress(syntax)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.update(tags)
    content = BytesIO()
    dataset.save_as(content, enforce_file_format=True)
    return content.getvalue()
