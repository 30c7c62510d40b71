"""Video files in any codec and container, and damage to them."""

import av
import numpy as np


def encode_video(images, path, codec="libx264", pixel_format="yuv420p", frame_rate=30, configure=None, options=None):
    """Encode the RGB `images` to `path` with a keyframe every 10 frames. `configure` receives the stream first."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, frame_rate, options=options)
        stream.cctx.height, stream.cctx.width = images[0].shape[:2]
        stream.cctx.pix_fmt = pixel_format
        stream.cctx.gop_size = 10
        stream.cctx.thread_count = 1
        if configure:
            configure(stream)
        for image in images:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def damage_file(path, start_fraction, end_fraction):
    """Overwrite the bytes of `path` between the two fractions of its size with zeros."""
    content = np.fromfile(path, np.uint8)
    content[int(start_fraction * content.size) : int(end_fraction * content.size)] = 0
    content.tofile(path)
    return path
