"""Cine loops in video containers."""

from io import BytesIO

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from heartward_shared.formats.echo.clip import MAX_SIDE_PIXELS, EchoFileError, check_size, grey_frames

# FFmpeg would also follow playlists to other files and hosts, so it may open these containers only.
CONTAINERS = "mov,avi,matroska,asf,mpeg,mpegts,mpegvideo,h264,hevc"


def read_video(content: bytes) -> tuple[NDArray[np.uint8], float | None]:
    """Give a video's frames and their rate."""
    limits = {"max_pixels": str(MAX_SIDE_PIXELS**2)}
    with av.open(BytesIO(content), "r", options={"format_whitelist": CONTAINERS, **limits}) as container:
        if not container.streams.video:
            raise EchoFileError("it holds no video")
        stream = container.streams.video[0]
        check_size(stream.width, stream.height, stream.frames)
        stream.codec_context.options.update(limits, err_detect="explode")
        frames = grey_frames(
            Image.fromarray(frame.to_ndarray(format="rgb24")).rotate(frame.rotation, expand=True)
            for frame in container.decode(stream)
        )
        return frames, float(stream.average_rate) if stream.average_rate else None
