"""Converts paths, images, occlusions and probes to and from their session records. Runs in background jobs."""

import io
import os
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, cast

import numpy as np
from PIL import Image

from ldmr_gui.app.identify.probe import Probe, ProbeScene
from ldmr_gui.app.session import schema
from ldmr_gui.app.session.image_references import format_image_reference, parse_image_reference
from ldmr_gui.app.state.experiment_config import ExperimentId
from ldmr_gui.app.state.experiment_results import ExperimentResult
from ldmr_gui.app.state.selection_model import RecognizerConfig
from ldmr_gui.classifiers.registry import CLASSIFIERS
from ldmr_gui.face_analysis.extraction import Preparer
from ldmr_gui.gallery.annotations import Annotation, Annotations
from ldmr_gui.gallery.known_files import read_display_geometry
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.imaging.face import FaceId
from ldmr_gui.imaging.fills import BUILTIN_FILLS, get_builtin_fill
from ldmr_gui.imaging.occlusion import BlockOcclusion, Occlusion, ShapeOcclusion, StrokeOcclusion
from ldmr_gui.imaging.occlusion_templates import AccessoryOcclusion
from ldmr_gui.imaging.orientation import reorient_crop
from ldmr_gui.imaging.pages import get_page
from ldmr_gui.io.images import encode_image
from ldmr_gui.recognition.cluster_overrides import ClusterOverrides
from ldmr_gui.utils.array_types import ImageArray
from ldmr_gui.utils.atomic_files import escape_file_name
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.parameters import get_parameter_specs, parse_parameter
from ldmr_gui.utils.paths import RESOURCES_DIRECTORY

MAX_TOTAL_PIXELS = 300 * 10**6
CROP_TOLERANCE = 1e-4


class SessionEncoder:
    """Creates the records of a session file in `session_directory`, and collects its PNG data in `images`.

    The records hold absolute paths only if `is_private` is True.
    """

    def __init__(self, session_directory: Path, is_private: bool = False) -> None:
        self._is_private = is_private
        self._names_by_source: dict[str, str] = {}
        self.images: list[bytes] = []
        self._session_directory = session_directory
        # Keyed by id(image). Holding the array prevents the reuse of its id.
        self._encoded_images: dict[int, tuple[int, ImageArray]] = {}
        self._pixel_count = 0

    def encode_path(self, path: Path) -> schema.PathRecord:
        path = path.absolute()
        if path.is_relative_to(RESOURCES_DIRECTORY):
            return schema.PathRecord(path.relative_to(RESOURCES_DIRECTORY).as_posix(), is_bundled=True)
        is_on_same_drive = path.anchor == self._session_directory.anchor
        relative_path = Path(os.path.relpath(path, self._session_directory)) if is_on_same_drive else path
        if not (self._is_private or is_on_same_drive):
            raise InputError(
                f"A saved demo holds relative paths, so save it on the drive of {format_short_path(path)}."
            )
        return schema.PathRecord(relative_path.as_posix(), path.as_posix() if self._is_private else "")

    def encode_source(self, source: str) -> str:
        """Return `source`, which is a description or a path. For sharing, an absolute path is reduced to its name."""
        for path in (PureWindowsPath(source), PurePosixPath(source)):  # An opened demo may be from another system.
            if path.is_absolute() and not self._is_private:
                return self._names_by_source.setdefault(source, path.name)
        return source

    def encode_messages(self, messages: Iterable[str]) -> list[str]:
        """Return `messages` with the replacements that `encode_source` has made so far."""
        encoded_messages = list(messages)
        for source in sorted(self._names_by_source, key=len, reverse=True):
            encoded_messages = [text.replace(source, self._names_by_source[source]) for text in encoded_messages]
        return encoded_messages

    def encode_experiments(
        self, results: Mapping[ExperimentId, ExperimentResult]
    ) -> dict[str, schema.ExperimentRecord]:
        if not results:
            return {}
        from ldmr_gui.app.session.experiment_codec import encode_experiment  # Too slow to import at startup.

        return {experiment_id.value: encode_experiment(result, self) for experiment_id, result in results.items()}

    def encode_image(self, image: ImageArray) -> int:
        """Return the index of `image` in `images`, appending it on first use."""
        if id(image) not in self._encoded_images:
            self._pixel_count += image.shape[0] * image.shape[1]
            if self._pixel_count > MAX_TOTAL_PIXELS:
                raise InputError(f"A saved demo holds at most {MAX_TOTAL_PIXELS // 10**6} megapixels of images.")
            self._encoded_images[id(image)] = len(self.images), image
            self.images.append(encode_image(image, ".png"))
        return self._encoded_images[id(image)][0]

    def encode_occlusion(self, occlusion: Occlusion) -> schema.OcclusionRecord:
        if isinstance(occlusion, StrokeOcclusion):
            fill = None if occlusion.fill is None else self._encode_fill(occlusion.fill)
            return schema.StrokeRecord(_to_float_lists(occlusion.points), float(occlusion.radius), fill)
        if isinstance(occlusion, ShapeOcclusion):
            kind: Any = "ellipse" if occlusion.is_elliptical else "rectangle"
            if isinstance(occlusion, BlockOcclusion):
                kind = "block"
            return schema.ShapeRecord(_to_float_lists(occlusion.box), self._encode_fill(occlusion.fill), kind)
        assert isinstance(occlusion, AccessoryOcclusion)
        return schema.AccessoryRecord(_to_float_lists(occlusion.box), cast(Any, occlusion.name))

    def encode_probe(self, probe: Probe) -> schema.ProbeRecord:
        scene = probe.scene
        source = probe.source
        config = probe.recognizer_config
        return schema.ProbeRecord(
            source=self.encode_path(source) if isinstance(source, Path) else self.encode_image(source),
            name=probe.name,
            image_id=format_image_reference(probe.image_id, probe.orientation),
            crops=_encode_crops(scene.crops),
            selected_index=scene.selected_index,
            occlusions=[self.encode_occlusion(occlusion) for occlusion in scene.occlusions],
            shape=(scene.image_shape[0], scene.image_shape[1]),
            has_manual_crop=probe.has_manual_crop,
            recognizer_config=self._encode_recognizer_config(config) if config else None,
        )

    def _encode_recognizer_config(self, config: RecognizerConfig) -> schema.RecognizerConfigRecord:
        excluded_paths = [self.encode_path(path) for path in config.excluded_paths]
        return schema.RecognizerConfigRecord(config.method, dict(config.parameters), excluded_paths)

    def _encode_fill(self, fill: ImageArray) -> Any:
        return next((name for name in BUILTIN_FILLS if get_builtin_fill(name) is fill), None) or self.encode_image(fill)


class SessionDecoder:
    """Rebuilds objects from the records of `session`, whose file is in `session_directory`.

    The methods raise `InputError` with a noun phrase that names the item that cannot be restored.
    """

    def __init__(self, session: schema.SessionRecord, session_directory: Path) -> None:
        self._session_directory = session_directory
        try:
            images = [Image.open(io.BytesIO(content), formats=["PNG"]) for content in session.images]
            if sum(image.width * image.height for image in images) > MAX_TOTAL_PIXELS:
                raise OSError(f"they exceed {MAX_TOTAL_PIXELS // 10**6} megapixels")
            self._images = [np.asarray(image if image.mode == "L" else image.convert("RGB")) for image in images]
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            raise InputError(f"The images in this demo cannot be read: {error}.") from None

    def decode_path(self, record: schema.PathRecord) -> Path:
        """Resolve the relative path, or return the absolute path if only that exists."""
        base_directory = RESOURCES_DIRECTORY if record.is_bundled else self._session_directory
        path = Path(os.path.normpath(base_directory / record.relative_path))
        if record.absolute_path and not path.exists() and Path(record.absolute_path).exists():
            return Path(record.absolute_path)
        return path

    def decode_image(self, index: int) -> ImageArray:
        if index >= len(self._images):
            raise InputError(f"the embedded image at index {index}")
        return self._images[index]

    def decode_occlusion(self, record: schema.OcclusionRecord) -> Occlusion:
        if isinstance(record, schema.AccessoryRecord):
            return AccessoryOcclusion(record.box, record.name)
        if isinstance(record, schema.StrokeRecord):
            fill = None if record.fill is None else self._decode_fill(record.fill)
            return StrokeOcclusion(tuple(record.points), record.radius, fill)
        shape_type = BlockOcclusion if record.kind == "block" else ShapeOcclusion
        return shape_type(record.box, self._decode_fill(record.fill), record.kind == "ellipse")

    def decode_probe(self, record: schema.ProbeRecord, probe_id: int, preparer: Preparer) -> Probe:
        """Read the probe's image and crop its faces. A file that is missing or modified raises `InputError`."""
        source = self.decode_image(record.source) if isinstance(record.source, int) else self.decode_path(record.source)
        if isinstance(source, Path) and not source.is_file():
            raise InputError(f"the probe {format_short_path(source)}")
        crops = tuple(Crop(*crop) for crop in record.crops)
        image_id = record.image_id
        image_shape = record.shape
        if isinstance(source, Path) and image_id:
            image_id, saved_orientation = parse_image_reference(image_id, source)
            orientation, file_shape = read_display_geometry(source, get_page(image_id))
            crops = tuple(reorient_crop(crop, saved_orientation, orientation, file_shape) for crop in crops)
            if crops and (saved_orientation > 4) != (orientation > 4):
                image_shape = image_shape[1], image_shape[0]
        recognizer_config = (
            self._decode_recognizer_config(record.recognizer_config) if record.recognizer_config else None
        )
        unprepared = Probe(
            source,
            record.name,
            recognizer_config=recognizer_config,
            has_manual_crop=record.has_manual_crop,
            page=get_page(record.image_id),
            probe_id=probe_id,
        )
        # Detection is repeated because it yields landmarks, which the stored crops lack.
        probe = None if record.has_manual_crop else unprepared.extract_faces(preparer)
        if not probe or not _are_crops_close(probe.scene.crops, crops):
            probe = replace(unprepared, scene=ProbeScene(crops)).extract_faces(preparer)
        if isinstance(source, Path) and image_id and probe.image_id != image_id:
            raise InputError(f"the probe {format_short_path(source)} (the file has changed)")
        selected_index = record.selected_index if record.selected_index < len(probe.faces) else 0
        occlusions = tuple(map(self.decode_occlusion, record.occlusions))
        return replace(probe, scene=ProbeScene(probe.scene.crops, selected_index, occlusions, image_shape))

    def _decode_recognizer_config(self, record: schema.RecognizerConfigRecord) -> RecognizerConfig:
        parameters = validate_parameters(record.method, record.parameters)
        return RecognizerConfig(record.method, parameters, frozenset(map(self.decode_path, record.excluded_paths)))

    def _decode_fill(self, fill: str | int) -> ImageArray:
        return self.decode_image(fill) if isinstance(fill, int) else get_builtin_fill(fill)


def encode_labels(annotations: Annotations) -> list[schema.LabelRecord]:
    return [
        schema.LabelRecord(
            annotation.image_id,
            cast(Any, tuple(_encode_crops([annotation.crop])[0])),
            annotation.person,
            annotation.rejected_people,
            annotation.is_ignored,
            annotation.orientation,
        )
        for annotation in annotations
    ]


def decode_labels(records: Iterable[schema.LabelRecord]) -> Annotations:
    return Annotations(
        Annotation(
            record.image_id,
            Crop(*record.crop),
            record.person,
            record.rejected_people,
            record.is_ignored,
            record.orientation,
        )
        for record in records
    )


def encode_cluster_overrides(overrides: ClusterOverrides) -> list[schema.StoredClusterEdit]:
    indices: dict[Hashable, int] = {}
    return [
        (image_id, float(x), float(y), None if key is None else indices.setdefault(key, len(indices)))
        for (image_id, x, y), key in overrides.items()
    ]


def decode_cluster_overrides(records: Iterable[schema.StoredClusterEdit]) -> ClusterOverrides:
    """Return overrides with new cluster keys, which cannot equal the index of a computed cluster."""
    keys: dict[int | None, Hashable] = defaultdict(object, {None: None})
    return {FaceId(image_id, x, y): keys[index] for image_id, x, y, index in records}


def format_short_path(path: Path) -> str:
    """Return the parent directory's name and the file name, for messages."""
    return escape_file_name(f"{path.parent.name}/{path.name}")


def validate_parameters(method: str, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parsed `parameters`, or raise `InputError` for an unknown method or an invalid parameter.

    A session stores only a plugin's id, so the plugin is unknown until the user loads its file.
    """
    if method not in CLASSIFIERS:
        raise InputError(f"the method {method}")
    classifier = CLASSIFIERS.create(method)
    unknown_names = parameters.keys() - get_parameter_specs(classifier).keys()
    if unknown_names:
        raise InputError(f"the parameter {min(unknown_names)} of {method}")
    try:
        return {name: parse_parameter(classifier, name, str(value)) for name, value in parameters.items()}
    except InputError as error:
        raise InputError(f"the parameters of {method} ({str(error).rstrip('.')})") from None


def _to_float_lists(values: Any) -> Any:
    return np.array(values, float).tolist()


def _encode_crops(crops: Sequence[Crop]) -> list[schema.StoredCrop]:
    return _to_float_lists([(crop.x, crop.y, crop.width, crop.height, crop.angle) for crop in crops])


def _are_crops_close(actual: Sequence[Crop], expected: Sequence[Crop]) -> bool:
    if len(actual) != len(expected):
        return False
    return np.allclose(_encode_crops(actual), _encode_crops(expected), atol=CROP_TOLERANCE)
