"""Core-seconds from an echo study's bytes to its result and overlay, on one thread.

Run as `python benchmarks/echo_speed.py`. The studies are drawn, since their content does not change the work.
"""

import statistics
import time
from collections.abc import Mapping, Sequence
from io import BytesIO

import av
import numpy as np
from PIL import Image
from pydicom import dcmread, encaps, uid

from heartward_analysis.echo import EchoAnalyser, Method, View, prepare_study
from heartward_shared.formats.echo import read_echo
from heartward_simulators.phantom import phantom_study

REPEATS = 7
SCREEN = (800, 600)
LOOP_BEATS = 3  # of 20 frames each
ENDS = (0, 8)

Files = Mapping[View, Sequence[bytes]]


def _encoded(picture: Image.Image, kind: str) -> bytes:
    content = BytesIO()
    picture.save(content, kind)
    return content.getvalue()


def _dicom(template: bytes, screens: Sequence[Image.Image], syntax: uid.UID) -> bytes:
    dataset = dcmread(BytesIO(template))
    dataset.set_pixel_data(np.stack([np.asarray(screen) for screen in screens]), "RGB", 8)
    if syntax == uid.RLELossless:
        dataset.compress(syntax)
    else:
        dataset.PixelData = encaps.encapsulate([_encoded(screen, "JPEG") for screen in screens])
        dataset.PhotometricInterpretation, dataset.file_meta.TransferSyntaxUID = "YBR_FULL_422", syntax
    content = BytesIO()
    dataset.save_as(content)
    return content.getvalue()


def _mp4(screens: Sequence[Image.Image]) -> bytes:
    content = BytesIO()
    with av.open(content, "w", format="mp4") as output:
        stream = output.add_stream("h264", 25)
        stream.width, stream.height = SCREEN
        for screen in screens:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(screen), "rgb24")))
        output.mux(stream.encode())
    return content.getvalue()


def _studies() -> dict[str, Files]:
    drawn = {View(view): content for view, [(_, content)] in phantom_study(55, seed=0).items()}
    beats = {view: list(map(Image.fromarray, read_echo(drawn[view], view).frames)) for view in View}
    screens = [frame.resize(SCREEN).convert("RGB") for frame in beats[View.A4C]] * LOOP_BEATS

    def stills(size: tuple[int, int]) -> Files:
        return {view: [_encoded(beats[view][end].resize(size), "PNG") for end in ENDS] for view in View}

    return {
        "four 224 × 224 stills": stills((224, 224)),
        "four 549 × 778 stills": stills((549, 778)),
        "60 frames, colour JPEG DICOM": {View.A4C: [_dicom(drawn[View.A4C], screens, uid.JPEGBaseline8Bit)]},
        "60 frames, colour RLE DICOM": {View.A4C: [_dicom(drawn[View.A4C], screens, uid.RLELossless)]},
        "60 frames, H.264 MP4": {View.A4C: [_mp4(screens)]},
    }


def _stage_times_s(analyser: EchoAnalyser, files: Files) -> list[float]:
    marks = [time.process_time()]
    clips = {view: [read_echo(content, view) for content in contents] for view, contents in files.items()}
    marks.append(time.process_time())
    study = prepare_study(clips)
    marks.append(time.process_time())
    analyser.analyse(study)
    return [*np.diff([*marks, time.process_time()])]


def main() -> None:
    """Print each study's median times."""
    studies = _studies()
    for method in Method:
        analyser = EchoAnalyser(method=method)
        for name, files in studies.items():
            runs = [_stage_times_s(analyser, files) for _ in range(REPEATS)]
            read_s, crop_s, measure_s = np.median(runs, axis=0)
            total_s = statistics.median(map(sum, runs))
            stages = f"read {read_s:.3f}, crop {crop_s:.3f}, measure {measure_s:.3f}"
            print(f"{method}, {name}: {total_s:.3f} s ({stages})")


if __name__ == "__main__":
    main()
