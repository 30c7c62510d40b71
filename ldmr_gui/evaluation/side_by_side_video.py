"""Encoding of a side-by-side sweep as an MP4 or a GIF. It needs no GUI."""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image, ImageColor

from ldmr_gui.evaluation.methods import MethodConfig, create_method_provenance
from ldmr_gui.evaluation.probe_conditions import Degradation
from ldmr_gui.evaluation.side_by_side import SweepPoint
from ldmr_gui.evaluation.side_by_side_figure import (
    MARGIN_DEFINITION,
    FigureColumn,
    FigurePainter,
    FigureStyle,
    Point,
    Rect,
    SideBySideFigure,
)
from ldmr_gui.imaging.pixels import to_rgb
from ldmr_gui.utils.array_types import FloatArray, ImageArray
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress
from ldmr_gui.utils.provenance import Provenance

MP4_SIZE = 1920, 1080
GIF_SIZE = 1280, 720
FRAME_RATE = 10
STEP_SECONDS = 0.5
END_SECONDS = 2.0  # the duration of the first and of the last level
_SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class SweepVideo:
    """A completed sweep. Each of `points` becomes one step of the video, which draws the curves as it advances."""

    methods: Sequence[MethodConfig]
    true_person: str
    degradation: Degradation
    points: Sequence[SweepPoint]
    note: str = ""
    """Appended to the title in parentheses."""
    seed: int | None = None
    """The seed of the split and the block position, if they were random."""

    def create_provenance(self) -> Provenance:
        return create_method_provenance(
            self.methods, self.seed, degradation=self.degradation.description, note=self.note
        )

    def create_figure(self, point_index: int) -> SideBySideFigure:
        """Return the figure of the step at `point_index`."""
        point = self.points[point_index]
        return SideBySideFigure(
            [FigureColumn(method.name, method.label, point.results[method.name]) for method in self.methods],
            self.true_person,
            point.image,
            self.degradation,
            point.level,
            self.points[: point_index + 1],
            is_sweep_complete=True,
        )

    def render_frame(self, point_index: int, size: tuple[int, int]) -> ImageArray:
        """Return the step at `point_index` as an RGB image of `size`, which is (width, height)."""
        width, height = size
        style = FigureStyle(font_size=height / 38)
        padding = 1.4 * style.font_size
        surface = _ArraySurface(size)
        painter = FigurePainter(surface, self.create_figure(point_index), style)
        title_row = Rect(padding, 0.4 * padding, width - 2 * padding, 1.6 * padding)
        footer_row = title_row._replace(top=height - 1.3 * padding, height=padding)
        title = f"{self.true_person} under {self.degradation.description}" + (f" ({self.note})" if self.note else "")
        painter.draw_label(title, title_row, style.text, 1.4, is_bold=True)
        painter.draw_label(MARGIN_DEFINITION, footer_row, style.muted, 0.75)
        painter.draw_figure(title_row._replace(top=title_row.bottom, height=footer_row.top - title_row.bottom))
        return surface.pixels

    def encode_file(self, suffix: str, progress: Progress = NULL_PROGRESS) -> bytes:
        """Return the content of a looping GIF if `suffix` is ".gif", and otherwise that of an H.264 MP4."""
        comment = self.create_provenance().to_json()
        if suffix.lower() == ".gif":
            return _encode_gif(list(self._iter_steps(GIF_SIZE, progress)), comment)
        return _encode_mp4(self._iter_steps(MP4_SIZE, progress), comment)

    def _iter_steps(self, size: tuple[int, int], progress: Progress) -> Iterator[tuple[ImageArray, float]]:
        """Yield each step's image and its duration in seconds."""
        point_count = len(self.points)
        for index in range(point_count):
            progress.report_step(index, point_count, "Encoding the video")
            yield self.render_frame(index, size), END_SECONDS if index in (0, point_count - 1) else STEP_SECONDS


def _encode_gif(steps: Sequence[tuple[ImageArray, float]], comment: str) -> bytes:
    # One palette for all frames prevents flicker. The last frame has every curve, and the first a clear face.
    palette = Image.fromarray(np.vstack([steps[0][0], steps[-1][0]])).quantize(255, Image.Quantize.MAXCOVERAGE)
    first_frame, *other_frames = (
        Image.fromarray(pixels).quantize(palette=palette, dither=Image.Dither.NONE) for pixels, _ in steps
    )
    buffer = io.BytesIO()
    durations_ms = [round(1000 * seconds) for _, seconds in steps]
    first_frame.save(
        buffer, "GIF", save_all=True, append_images=other_frames, duration=durations_ms, loop=0, comment=comment
    )
    return buffer.getvalue()


def _encode_mp4(steps: Iterable[tuple[ImageArray, float]], comment: str) -> bytes:
    import av  # OpenCV's wheels have no H.264 encoder

    buffer = io.BytesIO()
    # Players assume BT.709 for high definition, so the conversion and the stream's tags both use it.
    x264_options = {
        "preset": "veryfast",
        "crf": "18",
        "x264-params": "colorprim=bt709:transfer=bt709:colormatrix=bt709",
    }
    with av.open(buffer, "w", "mp4") as container:
        container.metadata["comment"] = comment
        stream = container.add_stream("libx264", FRAME_RATE, x264_options)
        assert isinstance(stream, av.VideoStream)
        stream.cctx.width, stream.cctx.height = MP4_SIZE
        stream.cctx.pix_fmt = "yuv420p"
        frame_index = 0
        for pixels, seconds in steps:
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(format="yuv420p", dst_colorspace="ITU709")
            for _ in range(round(seconds * FRAME_RATE)):
                frame.pts = frame_index
                frame_index += 1
                container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return buffer.getvalue()


class _ArraySurface:
    """A `Surface` that draws on a white RGB array of `size`, which is (width, height)."""

    def __init__(self, size: tuple[int, int]) -> None:
        self.pixels = np.full((size[1], size[0], 3), 255, np.uint8)
        self._font = cv2.FontFace("sans")

    def measure_text(self, text: str, font_size: int, is_bold: bool) -> float:
        if not text:
            return 0
        return cv2.getTextSize((0, 0), _to_encodable(text), (0, 0), self._font, font_size, 600 if is_bold else 400)[2]

    def draw_text(self, text: str, baseline_start: Point, font_size: int, is_bold: bool, color: str) -> None:
        origin = round(baseline_start[0]), round(baseline_start[1])
        weight = 600 if is_bold else 400
        cv2.putText(self.pixels, _to_encodable(text), origin, ImageColor.getrgb(color), self._font, font_size, weight)

    def draw_image(self, image: ImageArray | FloatArray, rect: Rect) -> None:
        pixels = image if image.dtype == np.uint8 else np.round(255 * np.clip(image, 0, 1))
        region = self._get_region(rect)
        region[:] = cv2.resize(to_rgb(pixels.astype(np.uint8)), region.shape[1::-1], interpolation=cv2.INTER_CUBIC)

    def draw_polyline(self, points: Sequence[Point], color: str, width: float) -> None:
        polyline = np.round(np.array(points) * 2**_SUBPIXEL_BITS).astype(np.int32)
        thickness = max(round(width), 1)
        cv2.polylines(self.pixels, [polyline], False, ImageColor.getrgb(color), thickness, cv2.LINE_AA, _SUBPIXEL_BITS)

    def fill_circle(self, center: Point, radius: float, color: str) -> None:
        x, y, scaled_radius = (round(value * 2**_SUBPIXEL_BITS) for value in (*center, radius))
        cv2.circle(
            self.pixels, (x, y), scaled_radius, ImageColor.getrgb(color), cv2.FILLED, cv2.LINE_AA, _SUBPIXEL_BITS
        )

    def fill_rect(self, rect: Rect, color: str) -> None:
        self._get_region(rect)[:] = ImageColor.getrgb(color)

    def _get_region(self, rect: Rect) -> ImageArray:
        return self.pixels[round(rect.top) : round(rect.bottom), round(rect.left) : round(rect.right)]


def _to_encodable(text: str) -> str:
    """Replace the lone surrogates of an undecodable file name, which OpenCV rejects."""
    return text.encode(errors="replace").decode()
