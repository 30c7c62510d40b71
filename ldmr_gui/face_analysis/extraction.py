"""Extraction of faces from image files, for both gallery images and probes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ldmr_gui.detection.face_detector import FaceDetector
from ldmr_gui.detection.framing import Framing, ImageShape, is_image_cropped, is_small_crop_shape
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.face_analysis.verification import is_human_face
from ldmr_gui.imaging.crops import FACE_SHAPE, FULL_IMAGE_CROP, Crop
from ldmr_gui.imaging.face import Face, crop_face
from ldmr_gui.imaging.pages import create_page_id
from ldmr_gui.imaging.pixels import is_blank
from ldmr_gui.io.file_listing import SkippedFile
from ldmr_gui.io.image_id import compute_file_id, compute_stream_image_id
from ldmr_gui.io.images import (
    DEFAULT_MAX_SIDE,
    NotAnImageError,
    read_header,
    read_image_shape,
    read_main_page,
    read_picture,
)
from ldmr_gui.io.page_selection import PageSelection
from ldmr_gui.utils.array_types import ImageArray
from ldmr_gui.utils.concurrency import parallel_map
from ldmr_gui.utils.errors import InputError, describe_error
from ldmr_gui.utils.validation import (
    PathLike,
    check_iterable,
    check_type,
    describe_value,
    to_path,
)

NO_FACE_REASON = "no face found"
BLANK_IMAGE_REASON = "the image is blank"
MAX_READ_SIDE_PIXELS = 8192  # limits the resolution at which an image is reloaded for its smallest faces


@dataclass(frozen=True, eq=False)
class PreparedImage:
    """The faces of one image, the main face first. `faces` may be empty.

    The faces of all pages of a file are in page order, and each has the image id of its page.
    """

    path: Path
    image_id: str
    faces: tuple[Face, ...]
    manual_face_count: int = 0
    """The number of faces, at the end of `faces`, that come from the user's annotations instead of detection."""
    orientation: int = 1
    """The EXIF orientation of the page that `image_id` refers to."""

    @property
    def crops(self) -> tuple[Crop, ...]:
        return tuple(face.crop for face in self.faces)

    def split_pages(self) -> list[PreparedImage]:
        """Return an image for each page that has faces, or this image if it has none."""
        page_ids = dict.fromkeys(face.image_id for face in self.faces)
        if page_ids.keys() <= {self.image_id}:
            return [self]
        pages = (tuple(face for face in self.faces if face.image_id == page_id) for page_id in page_ids)
        return [PreparedImage(self.path, faces[0].image_id, faces, orientation=faces[0].orientation) for faces in pages]


@dataclass(frozen=True)
class Preparer:
    """Reads images, and detects and crops their faces.

    Use `Gallery.preparer` for probes: its `gallery_crop_shapes` help to recognize images that are already cropped.
    """

    models: Models = field(default_factory=Models.load)
    framing: Framing = Framing.AUTO
    gallery_crop_shapes: frozenset[ImageShape] | None = None

    def __post_init__(self) -> None:
        check_type("models", self.models, Models, "a Models object")
        if self.framing not in Framing:
            valid_values = ", ".join(repr(framing.value) for framing in Framing)
            raise InputError(f"framing must be one of {valid_values}, got {describe_value(self.framing)}.")
        object.__setattr__(self, "framing", Framing(self.framing))

    @property
    def detector(self) -> FaceDetector:
        return self.models.detector

    @property
    def detection_key(self) -> str:
        """A cache key that changes whenever the faces detected in an image may change."""
        network = self.models.network
        return f"{self.detector.key} {network.key if network and network.calibration.face_verifier else ''}"

    def prepare(
        self, paths: Iterable[PathLike], manual_crops: Mapping[Path, Crop] = {}
    ) -> Iterator[PreparedImage | SkippedFile]:
        """Return an iterator over one result per path, in order. A failure of one file does not affect the others.

        A path in `manual_crops` uses that crop instead of detection.
        """
        check_iterable("paths", paths, "paths, such as [path]")
        return parallel_map(
            lambda path: self.prepare_file(path, [manual_crops[path]] if path in manual_crops else ()),
            (to_path(f"paths[{index}]", path) for index, path in enumerate(paths)),
        )

    def prepare_file(
        self,
        path: Path,
        crops: Sequence[Crop] = (),
        image_id: str = "",
        include_small_faces: bool = True,
        page: int | None = None,
        orientation: int | None = None,
    ) -> PreparedImage | SkippedFile:
        """Return the faces at `crops`, or else the detected ones, or a `SkippedFile` for an unusable file.

        Pass a known `image_id`, and the `orientation` of `page` or of page 1, to avoid reading them again. Without
        `page`, every page is searched, or the best frame of an animation; `crops` then refer to page 1, except that
        `FULL_IMAGE_CROP` applies to any page.
        """
        if page is None and any(crop != FULL_IMAGE_CROP for crop in crops):
            page = 1
        faces: list[Face] = []
        has_content = False
        try:
            image, selection = (read_picture(path, page=page), PageSelection((page,))) if page else read_main_page(path)
            orientation = orientation or read_header(path, page or 1).orientation
            for index, current_page in enumerate(selection.pages):
                if index:
                    image = read_picture(path, page=current_page)
                if is_blank(image):
                    continue
                has_content = True
                image_id = image_id or read_image_id(path)
                is_main_page = current_page == (page or 1) or selection.is_animation
                page_orientation = orientation if is_main_page else read_header(path, current_page).orientation
                faces += [
                    replace(
                        face, path=path, image_id=create_page_id(image_id, current_page), orientation=page_orientation
                    )
                    for face in self._crop_faces(image, crops, path, include_small_faces, current_page)
                ]
                if faces and selection.is_animation:
                    break
        except (InputError, OSError) as error:
            return create_skipped_file(path, error)
        if not has_content:
            return SkippedFile(path, BLANK_IMAGE_REASON)
        return PreparedImage(path, create_page_id(image_id, page or 1), tuple(faces), orientation=orientation)

    def extract_faces(self, image: ImageArray, crops: Sequence[Crop] = ()) -> tuple[Face, ...]:
        """Return the faces at `crops`, or else the detected ones, of an image that has no file."""
        image_id = compute_file_id(image.tobytes())
        return tuple(replace(face, image_id=image_id) for face in self._crop_faces(image, crops))

    def _crop_faces(
        self,
        image: ImageArray,
        crops: Sequence[Crop],
        path: Path | None = None,
        include_small_faces: bool = True,
        page: int = 1,
    ) -> list[Face]:
        """Crop `crops`, or else the whole image if it is a cropped face, or else each detected face.

        If `path` is given, its `page` is reloaded at a higher resolution where small faces need it.
        """
        if crops:
            image = _reload_at_higher_resolution(image, path, page, _compute_required_side(crops, image))
            return [crop_face(image, crop) for crop in crops]
        is_auto_framing = self.framing is Framing.AUTO
        if is_auto_framing:
            is_cropped = is_image_cropped(image, self.detector, self.gallery_crop_shapes)
        else:
            is_cropped = self.framing is Framing.CROPPED
        if is_cropped:
            return [crop_face(image, FULL_IMAGE_CROP)]

        detection_image = image
        if include_small_faces:
            detection_image = _reload_at_higher_resolution(
                image, path, page, self.detector.get_required_side(image.shape)
            )
        detections = self.detector.detect_faces(detection_image, include_small_faces)
        if not detections:
            if is_auto_framing and is_small_crop_shape((image.shape[0], image.shape[1])):
                return [crop_face(image, FULL_IMAGE_CROP)]
            return []

        detected_crops = [detection.to_crop(detection_image.shape) for detection in detections]
        required_side = _compute_required_side(detected_crops, detection_image)
        image = _reload_at_higher_resolution(detection_image, path, page, required_side)
        scale = max(image.shape) / max(detection_image.shape)
        faces = [self.detector.extract_face(image, detection.apply_transform(scale)) for detection in detections]
        return [
            face
            for face, detection in zip(faces, detections, strict=True)
            if is_human_face(face, detection.score, self.models)
        ]


def read_image_id(path: Path) -> str:
    """Return the image id of the file at `path`."""
    with path.open("rb") as file:
        return compute_stream_image_id(file)


def create_skipped_file(path: Path, error: InputError | OSError) -> SkippedFile:
    """Return the record of a file that could not be read because of `error`."""
    return SkippedFile(path, describe_error(error), is_image=not isinstance(error, NotAnImageError))


def _compute_required_side(crops: Sequence[Crop], image: ImageArray) -> int:
    """Return the image's longer side, in pixels, at which the smallest of `crops` is `FACE_SHAPE[0]` pixels high."""
    min_face_height = min(crop.height for crop in crops) * image.shape[0]
    return min(round(max(image.shape) * FACE_SHAPE[0] / max(min_face_height, 1)), MAX_READ_SIDE_PIXELS)


def _reload_at_higher_resolution(image: ImageArray, path: Path | None, page: int, required_side: int) -> ImageArray:
    """Reload `path` for a longer side of `required_side` if that gains over 10%. Otherwise return `image`."""
    current_side = max(image.shape[:2])
    if (
        path
        and current_side >= 0.7 * DEFAULT_MAX_SIDE
        and required_side > 1.1 * current_side
        and max(read_image_shape(path, page)) > 1.1 * current_side
    ):
        return read_picture(path, required_side * 4 // 3, page)  # the decoded side may be up to 25% shorter
    return image
