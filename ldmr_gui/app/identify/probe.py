"""Immutable records of a probe and of its crops and occlusions."""

from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from ldmr_gui.app.state.selection_model import RecognizerConfig
from ldmr_gui.face_analysis.extraction import NO_FACE_REASON, PreparedImage, Preparer
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.imaging.face import Face
from ldmr_gui.imaging.occlusion import Occlusion, remap_occlusions
from ldmr_gui.imaging.pages import format_page_name, get_page
from ldmr_gui.io.file_listing import SkippedFile
from ldmr_gui.io.image_id import compute_file_id
from ldmr_gui.io.images import DEFAULT_MAX_SIDE, read_picture
from ldmr_gui.utils.array_types import ImageArray
from ldmr_gui.utils.atomic_files import escape_file_name
from ldmr_gui.utils.paths import DEMO_PROBES_DIRECTORY

generate_probe_id = count(1).__next__


@dataclass(frozen=True)
class ProbeScene:
    """The face crops of an image, the index of the selected crop, and the occlusions drawn on the image."""

    crops: tuple[Crop, ...] = ()
    selected_index: int = 0
    occlusions: tuple[Occlusion, ...] = ()
    """In the face coordinates of `selected_crop`."""
    image_shape: tuple[int, ...] = field(default=(1, 1), compare=False)
    """The shape of the image array. It is set whenever the user edits the occlusions."""

    @property
    def selected_crop(self) -> Crop | None:
        return self.crops[self.selected_index] if self.crops else None

    def map_occlusions_to_crop(self, crop: Crop) -> tuple[Occlusion, ...]:
        """Return `occlusions` converted to the face coordinates of `crop`."""
        if not self.occlusions or not self.selected_crop or crop == self.selected_crop:
            return self.occlusions
        return remap_occlusions(self.occlusions, self.selected_crop, crop, self.image_shape)


@dataclass(frozen=True, eq=False)
class Probe:
    """An image to identify, either a file or an array, with its extracted faces."""

    source: Path | ImageArray
    name: str
    scene: ProbeScene = ProbeScene()
    recognizer_config: RecognizerConfig | None = None
    image_id: str = ""
    faces: tuple[Face, ...] = ()
    """One face for each crop in `scene`, without occlusions."""
    has_manual_crop: bool = False
    read_error: str = ""
    page: int = 1
    """The page or frame of `source`. Each page of a file that has faces is a separate probe."""
    is_camera_frame: bool = False
    """A camera frame is written to disk only with the user's consent."""
    probe_id: int = field(default_factory=generate_probe_id)
    """Unique to the probe, and preserved in its modified copies."""

    @classmethod
    def from_prepared(cls, prepared: PreparedImage | SkippedFile) -> Probe:
        """Create a probe from a scanned file, or from one item of its `split_pages`."""
        page = get_page(prepared.image_id) if isinstance(prepared, PreparedImage) else 1
        name = format_page_name(escape_file_name(prepared.path.name), page)
        return cls(prepared.path, name, page=page).replace_faces(prepared)

    @property
    def orientation(self) -> int:
        """The EXIF orientation to which the crops refer."""
        return self.faces[0].orientation if self.faces else 1

    @property
    def error_message(self) -> str:
        """The reason that the probe has no faces, or "" if it has any."""
        return self.read_error or ("" if self.faces else NO_FACE_REASON)

    @property
    def has_work(self) -> bool:
        """Whether the probe is captured, pasted, painted or manually cropped, so that no file can reproduce it."""
        return not isinstance(self.source, Path) or bool(self.scene.occlusions) or self.has_manual_crop

    @property
    def file_key(self) -> tuple[Path, str] | None:
        """The path and image id, which identify a duplicate. None for an array, or for a probe from an experiment."""
        if isinstance(self.source, Path) and not self.recognizer_config:
            return self.source.absolute(), self.image_id
        return None

    @property
    def is_demo_probe(self) -> bool:
        return isinstance(self.source, Path) and self.source.is_relative_to(DEMO_PROBES_DIRECTORY)

    def replace_faces(self, prepared: PreparedImage | SkippedFile) -> Probe:
        """Return a copy with the faces and crops of `prepared`, or with its read error if it is a `SkippedFile`."""
        if isinstance(prepared, SkippedFile):
            return replace(self, scene=ProbeScene(), image_id="", faces=(), read_error=prepared.reason)
        scene = replace(self.scene, crops=prepared.crops)
        return replace(self, scene=scene, image_id=prepared.image_id, faces=prepared.faces, read_error="")

    def extract_faces(self, preparer: Preparer) -> Probe:
        """Return a copy with the faces extracted from `source`. Detection runs only if `scene` has no crops."""
        if isinstance(self.source, Path):
            return self.replace_faces(preparer.prepare_file(self.source, self.scene.crops, page=self.page))
        faces = preparer.extract_faces(self.source, self.scene.crops)
        return self.replace_faces(PreparedImage(Path(), compute_file_id(self.source.tobytes()), faces))

    def read_image(self, max_side: int = DEFAULT_MAX_SIDE) -> ImageArray:
        """Return the image. If `source` is a path, read it from disk, downscaled to at most `max_side` pixels."""
        return read_picture(self.source, max_side, self.page) if isinstance(self.source, Path) else self.source
