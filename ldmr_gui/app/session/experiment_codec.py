"""Converts completed experiments to and from their session records, field by field."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from ldmr_gui.app.session import schema
from ldmr_gui.app.session.codec import SessionDecoder, SessionEncoder, format_short_path
from ldmr_gui.app.session.image_references import format_image_reference, parse_image_reference
from ldmr_gui.app.state.experiment_config import (
    AccuracyCurvesConfig,
    ExperimentConfig,
    ExperimentId,
    ExperimentSetup,
    GallerySizeConfig,
    ImpostorConfig,
    PaperConfig,
    ParameterSearchConfig,
    ParameterSweepConfig,
    SingleFaceConfig,
)
from ldmr_gui.app.state.experiment_results import ExperimentResult
from ldmr_gui.classifiers.registry import CLASSIFIERS
from ldmr_gui.evaluation.dataset_galleries import load_dataset_galleries
from ldmr_gui.evaluation.grid_search import GridParameters, GridSearchResult
from ldmr_gui.evaluation.methods import MethodConfig
from ldmr_gui.evaluation.occluders import Occluder
from ldmr_gui.evaluation.occlusion_curves import AccuracyPoint
from ldmr_gui.evaluation.occlusion_sensitivity import OcclusionSensitivityMap, OcclusionSequence, OcclusionSnapshot
from ldmr_gui.evaluation.open_set import OpenSetResult
from ldmr_gui.evaluation.splits import GallerySplit
from ldmr_gui.evaluation.sweeps import Sweep, SweepCondition, SweepMeasurement, SweepMethod
from ldmr_gui.evaluation.tables import ACCURACY_METRIC, ITERATIONS_METRIC, TIME_METRIC, Statistic
from ldmr_gui.evaluation.test_set import OccludedTestSet
from ldmr_gui.gallery.known_files import read_display_geometry
from ldmr_gui.gallery.loader import Gallery
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.imaging.face import Face
from ldmr_gui.imaging.orientation import reorient_crop
from ldmr_gui.imaging.pages import get_page
from ldmr_gui.io.datasets.options import DatasetOptions, DatasetSource, is_dataset_file
from ldmr_gui.io.file_listing import SkippedFile
from ldmr_gui.recognition.prediction import FacePrediction
from ldmr_gui.utils.array_types import ImageArray
from ldmr_gui.utils.atomic_files import escape_file_name
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.progress import Progress
from ldmr_gui.utils.provenance import UNKNOWN_VERSION, Provenance

_TYPE_NAMES = {record_type: name for name, record_type in schema.RECORD_TYPES.items()}
_METRIC_IDS = {
    ACCURACY_METRIC: schema.ACCURACY_METRIC_ID,
    TIME_METRIC: schema.TIME_METRIC_ID,
    ITERATIONS_METRIC: schema.ITERATIONS_METRIC_ID,
}
_METRICS_BY_ID = {metric_id: metric for metric, metric_id in _METRIC_IDS.items()}


def encode_experiment(result: ExperimentResult, session_encoder: SessionEncoder) -> schema.ExperimentRecord:
    """Flatten `result` into records. An object that is referenced several times is stored once."""
    encoder = _ExperimentEncoder(session_encoder)
    encoder.encode_object(result)
    return schema.ExperimentRecord(encoder.records, schema.compute_checksum(encoder.records))


def decode_experiment(
    experiment_id: str,
    experiment: schema.ExperimentRecord,
    session_decoder: SessionDecoder,
    gallery: Gallery,
    progress: Progress,
) -> ExperimentResult:
    """Rebuild a completed experiment without running it. Raise `InputError` with the reason if that fails."""
    if schema.compute_checksum(experiment.records) != experiment.checksum:
        raise InputError("its results do not match their checksum")
    try:
        setup = msgspec.convert(experiment.records[-1][1], schema.ResultRecord).setup.content
        if setup.dataset:
            source = _decode_dataset(setup.dataset, session_decoder)
            if not source.path.is_file():
                raise InputError(f"it needs {format_short_path(source.path)}")
            gallery = replace(load_dataset_galleries(source, progress=progress).pooled, preparer=gallery.preparer)
        decoder = _ExperimentDecoder(ExperimentId(experiment_id), session_decoder, gallery)
        for index, (type_name, fields) in enumerate(experiment.records):
            progress.report_step(index, len(experiment.records), "Opening the experiments")
            decoder.add_record(msgspec.convert(fields, schema.RECORD_TYPES[type_name]))
        return decoder.resolve_reference(schema.RecordReference(len(experiment.records) - 1), ExperimentResult)
    except InputError:
        raise
    except LookupError, OverflowError, TypeError, ValueError, msgspec.ValidationError:
        raise InputError("this release cannot read it") from None


class _ExperimentEncoder:
    def __init__(self, session_encoder: SessionEncoder) -> None:
        self.records: list[tuple[str, dict[str, Any]]] = []
        self._session_encoder = session_encoder
        self._references: dict[int, schema.RecordReference] = {}

    def encode_object(self, value: object) -> schema.RecordReference:
        """Append the record of `value` after those that it refers to, unless it is already stored."""
        if id(value) not in self._references:
            record = self._create_record(value)
            self._references[id(value)] = schema.RecordReference(len(self.records))
            fields = msgspec.to_builtins(record, enc_hook=np.generic.item)
            self.records.append((_TYPE_NAMES[type(record)], fields))
        return self._references[id(value)]

    def _create_record(self, value: object) -> Struct:
        if isinstance(value, Crop):
            return schema.CropRecord(value.x, value.y, value.width, value.height, value.angle)
        if isinstance(value, Face):
            return schema.FaceRecord(
                path=self._encode_path(value.path),
                image_id=format_image_reference(value.image_id, value.orientation),
                crop=self.encode_object(value.crop),
                person=value.person,
                landmarks=[schema.LandmarkValue((point.real, point.imag)) for point in value.landmarks],
            )
        if isinstance(value, GallerySplit):
            return schema.SplitRecord(
                enrolled_faces=self._encode_objects(value.gallery_faces),
                test_faces=self._encode_objects(value.test_faces),
                source=self._session_encoder.encode_source(value.test_source),
                warnings=self._session_encoder.encode_messages(value.warnings),
            )
        if isinstance(value, Occluder):
            image = None if value.image is None else self._encode_image(value.image)
            occlusions = map(self._session_encoder.encode_occlusion, value.occlusions)
            source = self._session_encoder.encode_source(value.source_path)
            return schema.OccluderRecord(value.name, image, list(map(schema.OcclusionValue, occlusions)), source)
        if isinstance(value, OccludedTestSet):
            return schema.TestSetRecord(self.encode_object(value.split), self.encode_object(value.occluder), value.seed)
        if isinstance(value, MethodConfig):
            return schema.MethodRecord(
                value.name, schema.MappingValue(dict(value.parameters)), _encode_provenance(value)
            )
        if isinstance(value, AccuracyPoint):
            return schema.AccuracyPointRecord(
                method=self.encode_object(value.method),
                occlusion_ratio=value.occlusion_ratio,
                true_indices=schema.ArrayValue(value.true_labels.tolist()),
                predicted_indices=schema.ArrayValue(value.predicted_labels.tolist()),
                repeat_accuracies=list(value.repeat_accuracies),
            )
        if isinstance(value, FacePrediction):
            return schema.PredictionRecord(value.person, value.confidence, self.encode_object(value.crop))
        if isinstance(value, OcclusionSnapshot):
            return schema.SnapshotRecord(
                occlusion_ratio=value.occlusion_ratio,
                face_image=self._encode_image(value.probe_image),
                prediction=self.encode_object(value.prediction),
                candidate_image=self._encode_image(value.candidate_image),
                is_correct=value.is_correct,
            )
        if isinstance(value, OcclusionSequence):
            return schema.OcclusionSequenceRecord(
                method=self.encode_object(value.method),
                test_face=self.encode_object(value.test_face),
                snapshots=self._encode_objects(value.snapshots),
            )
        if isinstance(value, OcclusionSensitivityMap):
            return schema.SensitivityMapRecord(
                self._encode_image(value.probe_image), schema.ArrayValue(value.margin_loss.tolist())
            )
        if isinstance(value, OpenSetResult):
            return schema.OpenSetResultRecord(
                method=self.encode_object(value.method),
                occlusion_ratio=value.occlusion_ratio,
                genuine_confidences=schema.ArrayValue(value.genuine_confidences.tolist()),
                impostor_confidences=schema.ArrayValue(value.impostor_confidences.tolist()),
                margins=None if value.margins is None else schema.ArrayValue([*value.margins.ravel().tolist()]),
            )
        if isinstance(value, GridParameters):
            return schema.GridParametersRecord(value.alpha, value.beta, value.delta)
        if isinstance(value, GridSearchResult):
            return schema.GridSearchResultRecord(
                stage=value.stage,
                method=self.encode_object(value.method),
                occlusion_ratio=value.occlusion_ratio,
                parameters=self.encode_object(value.parameters),
                accuracy=value.accuracy,
            )
        if isinstance(value, SweepCondition):
            return schema.ConditionRecord(
                name=value.name,
                test_sets=self._encode_objects(value.test_sets),
                occlusion_ratio=value.occlusion_ratio,
                parameters=schema.MappingValue(dict(value.parameters)),
                axis_position=value.x_position,
            )
        if isinstance(value, SweepMethod):
            return schema.SweepMethodRecord(value.name, value.label, self.encode_object(value.method))
        if isinstance(value, Sweep):
            published_accuracies = {name: tuple(accuracies) for name, accuracies in value.published_accuracies.items()}
            return schema.SweepRecord(
                title=value.title,
                axis_label=value.x_label,
                conditions=self._encode_objects(value.conditions),
                methods=self._encode_objects(value.sweep_methods),
                metric_ids=[_METRIC_IDS[metric] for metric in value.metrics],
                published_accuracies=schema.MappingValue(published_accuracies),
                warnings=self._session_encoder.encode_messages(value.warnings),
            )
        if isinstance(value, Statistic):
            return schema.StatisticRecord(value.mean, value.standard_deviation, value.published)
        if isinstance(value, SweepMeasurement):
            return schema.MeasurementRecord(
                sweep=self.encode_object(value.sweep),
                method=self.encode_object(value.sweep_method),
                condition=self.encode_object(value.condition),
                point=self.encode_object(value.point),
                statistics=schema.MappingValue(
                    {
                        _METRIC_IDS[metric]: self.encode_object(statistic)
                        for metric, statistic in value.statistics.items()
                    }
                ),
            )
        if isinstance(value, ExperimentResult):
            return schema.ResultRecord(
                setup=schema.MappingValue(self._encode_setup(value.setup)),
                config=schema.MappingValue(_encode_config(value.config)),
                test_sets=self._encode_objects(value.test_sets),
                sweep=self.encode_object(value.sweep) if value.sweep else None,
                results=self._encode_objects(value.results),
                warnings=self._session_encoder.encode_messages(value.warnings),
            )
        raise TypeError(f"value has type {type(value).__name__}, which has no record in schema.RECORD_TYPES")

    def _encode_setup(self, setup: ExperimentSetup) -> schema.SetupRecord:
        return schema.SetupRecord(
            test_directory=self._encode_path(setup.test_directory) if setup.test_directory else None,
            occluder=setup.occluder,
            occluder_image_path=self._encode_path(setup.occluder_image_path) if setup.occluder_image_path else None,
            max_test_faces=setup.max_test_faces,
            seed=setup.seed,
            images_per_person=setup.images_per_person,
            split_count=setup.split_count,
            dataset=self._encode_dataset(setup.dataset) if setup.dataset else msgspec.UNSET,
        )

    def _encode_dataset(self, source: DatasetSource) -> schema.DatasetRecord:
        options = source.options
        return schema.DatasetRecord(
            path=self._encode_path(source.path),
            shape=options.shape,
            pixel_order=options.pixel_order,
            images=options.images,
            labels=options.labels,
            test_images=options.test_images,
            test_labels=options.test_labels,
            people=options.people,
        )

    def _encode_objects(self, values: Iterable[object]) -> list[schema.RecordReference]:
        return [self.encode_object(value) for value in values]

    def _encode_path(self, path: Path) -> schema.PathValue:
        return schema.PathValue(self._session_encoder.encode_path(path))

    def _encode_image(self, image: ImageArray) -> schema.ImageReference:
        return schema.ImageReference(self._session_encoder.encode_image(image))


class _ExperimentDecoder:
    def __init__(self, experiment_id: ExperimentId, session_decoder: SessionDecoder, gallery: Gallery) -> None:
        self._experiment_id = experiment_id
        self._session_decoder = session_decoder
        self._gallery = gallery
        self._enrolled_faces = {(face.image_id, face.person, face.crop): face for face in gallery.entries}
        self._faces_by_region = {(face.image_id, face.crop): face for face in gallery.entries}
        self._objects: list[object] = []

    def add_record(self, record: Struct) -> None:
        """Decode `record`, so that later records can refer to it."""
        self._objects.append(self._create_object(record))

    def resolve_reference[T](self, reference: schema.RecordReference, expected_type: type[T]) -> T:
        value = self._objects[reference.index]
        if not isinstance(value, expected_type):
            raise TypeError(f"record {reference.index} must be a {expected_type.__name__}, got {type(value).__name__}")
        return value

    def _resolve_references[T](
        self, references: Iterable[schema.RecordReference], expected_type: type[T]
    ) -> tuple[T, ...]:
        return tuple(self.resolve_reference(reference, expected_type) for reference in references)

    def _create_object(self, record: Struct) -> object:
        match record:
            case schema.CropRecord():
                return Crop(record.x, record.y, record.width, record.height, record.angle)
            case schema.FaceRecord():
                return self._decode_face(record)
            case schema.SplitRecord():
                enrolled_faces = self._resolve_references(record.enrolled_faces, Face)
                test_faces = self._resolve_references(record.test_faces, Face)
                return GallerySplit(enrolled_faces, test_faces, record.source, tuple(record.warnings))
            case schema.OccluderRecord():
                image = self._decode_image(record.image) if record.image else None
                occlusions = (self._session_decoder.decode_occlusion(value.occlusion) for value in record.occlusions)
                return Occluder(record.name, image, tuple(occlusions), record.source)
            case schema.TestSetRecord():
                split = self.resolve_reference(record.split, GallerySplit)
                return OccludedTestSet(split, self.resolve_reference(record.occluder, Occluder), record.seed)
            case schema.MethodRecord():
                if record.name not in CLASSIFIERS:
                    raise InputError(f"it needs the method {record.name}; add that, and open the demo again")
                return MethodConfig(
                    record.name,
                    record.parameters.content,
                    self._gallery.preparer.models,
                    stored_provenance=_decode_provenance(record),
                )
            case schema.AccuracyPointRecord():
                return AccuracyPoint(
                    self.resolve_reference(record.method, MethodConfig),
                    record.occlusion_ratio,
                    np.array(record.true_indices.elements),
                    np.array(record.predicted_indices.elements),
                    tuple(record.repeat_accuracies),
                )
            case schema.PredictionRecord():
                return FacePrediction(record.person, record.confidence, self.resolve_reference(record.crop, Crop))
            case schema.SnapshotRecord():
                return OcclusionSnapshot(
                    record.occlusion_ratio,
                    self._decode_image(record.face_image),
                    self.resolve_reference(record.prediction, FacePrediction),
                    self._decode_image(record.candidate_image),
                    record.is_correct,
                )
            case schema.OcclusionSequenceRecord():
                return OcclusionSequence(
                    self.resolve_reference(record.method, MethodConfig),
                    self.resolve_reference(record.test_face, Face),
                    self._resolve_references(record.snapshots, OcclusionSnapshot),
                )
            case schema.SensitivityMapRecord():
                return OcclusionSensitivityMap(
                    self._decode_image(record.face_image), np.array(record.margin_loss.elements)
                )
            case schema.OpenSetResultRecord():
                return OpenSetResult(
                    self.resolve_reference(record.method, MethodConfig),
                    record.occlusion_ratio,
                    np.array(record.genuine_confidences.elements),
                    np.array(record.impostor_confidences.elements),
                    np.reshape(record.margins.elements, (2, -1)) if record.margins else None,
                )
            case schema.GridParametersRecord():
                return GridParameters(record.alpha, record.beta, record.delta)
            case schema.GridSearchResultRecord():
                method = self.resolve_reference(record.method, MethodConfig)
                parameters = self.resolve_reference(record.parameters, GridParameters)
                return GridSearchResult(record.stage, method, record.occlusion_ratio, parameters, record.accuracy)
            case schema.ConditionRecord():
                test_sets = self._resolve_references(record.test_sets, OccludedTestSet)
                return SweepCondition(
                    record.name, test_sets, record.occlusion_ratio, record.parameters.content, record.axis_position
                )
            case schema.SweepMethodRecord():
                return SweepMethod(record.name, record.label, self.resolve_reference(record.method, MethodConfig))
            case schema.SweepRecord():
                return Sweep(
                    record.title,
                    record.axis_label,
                    self._resolve_references(record.conditions, SweepCondition),
                    self._resolve_references(record.methods, SweepMethod),
                    tuple(_METRICS_BY_ID[metric_id] for metric_id in record.metric_ids),
                    record.published_accuracies.content,
                    tuple(record.warnings),
                )
            case schema.StatisticRecord():
                return Statistic(record.mean, record.standard_deviation, record.published)
            case schema.MeasurementRecord():
                return SweepMeasurement(
                    self.resolve_reference(record.sweep, Sweep),
                    self.resolve_reference(record.method, SweepMethod),
                    self.resolve_reference(record.condition, SweepCondition),
                    self.resolve_reference(record.point, AccuracyPoint),
                    {
                        _METRICS_BY_ID[metric_id]: self.resolve_reference(reference, Statistic)
                        for metric_id, reference in record.statistics.content.items()
                    },
                )
            case schema.ResultRecord():
                return ExperimentResult(
                    self._decode_setup(record.setup.content),
                    _decode_config(self._experiment_id, record.config.content),
                    self._resolve_references(record.test_sets, OccludedTestSet),
                    self.resolve_reference(record.sweep, Sweep) if record.sweep else None,
                    self._resolve_references(record.results, object),
                    tuple(record.warnings),
                )
        raise TypeError(f"record has type {type(record).__name__}, which is not in schema.RECORD_TYPES")

    def _decode_face(self, record: schema.FaceRecord) -> Face:
        """Return the matching gallery face, or else read the face from its image file."""
        crop = self.resolve_reference(record.crop, Crop)
        path = self._decode_path(record.path)
        image_id, orientation = parse_image_reference(record.image_id, path)
        enrolled_face = self._enrolled_faces.get((image_id, record.person, crop))
        if enrolled_face and enrolled_face.orientation == orientation:
            return enrolled_face
        landmarks = tuple(complex(*landmark.coordinates) for landmark in record.landmarks)
        renamed_face = self._faces_by_region.get((image_id, crop))
        if renamed_face and renamed_face.orientation == orientation:
            return replace(renamed_face, person=record.person, landmarks=landmarks)
        if is_dataset_file(path.parent):
            raise InputError(f"{format_short_path(path.parent)} has changed")
        crop = reorient_crop(crop, orientation, *read_display_geometry(path, get_page(image_id)))
        prepared = self._gallery.preparer.prepare_file(path, [crop], page=get_page(image_id))
        if isinstance(prepared, SkippedFile) or prepared.image_id != image_id:
            raise InputError(f"it needs {format_short_path(path)}")
        return replace(prepared.faces[0], person=record.person, landmarks=landmarks)

    def _decode_setup(self, record: schema.SetupRecord) -> ExperimentSetup:
        return ExperimentSetup(
            dataset=_decode_dataset(record.dataset, self._session_decoder) if record.dataset else None,
            test_directory=self._decode_path(record.test_directory) if record.test_directory else None,
            occluder=record.occluder,
            occluder_image_path=self._decode_path(record.occluder_image_path) if record.occluder_image_path else None,
            max_test_faces=record.max_test_faces,
            seed=record.seed,
            images_per_person=record.images_per_person,
            split_count=record.split_count,
        )

    def _decode_path(self, value: schema.PathValue) -> Path:
        return self._session_decoder.decode_path(value.path)

    def _decode_image(self, reference: schema.ImageReference) -> ImageArray:
        return self._session_decoder.decode_image(reference.index)


def _encode_provenance(method: MethodConfig) -> schema.ProvenanceRecord | msgspec.UnsetType:
    provenance = method.get_provenance()
    if provenance.version == UNKNOWN_VERSION:
        return msgspec.UNSET
    models = {key: escape_file_name(value) for key, value in provenance.models.items()}
    return schema.ProvenanceRecord(provenance.version, models)


def _decode_provenance(method_record: schema.MethodRecord) -> Provenance:
    record = method_record.provenance
    return Provenance(version=record.version, models=record.models) if record else Provenance(version=UNKNOWN_VERSION)


def _decode_dataset(record: schema.DatasetRecord, session_decoder: SessionDecoder) -> DatasetSource:
    options = DatasetOptions(
        shape=record.shape,
        pixel_order=record.pixel_order,
        images=record.images,
        labels=record.labels,
        test_images=record.test_images,
        test_labels=record.test_labels,
        people=record.people,
    )
    return DatasetSource(session_decoder.decode_path(record.path.path), options)


def _encode_config(config: ExperimentConfig) -> Struct:
    match config:
        case AccuracyCurvesConfig():
            return schema.AccuracyCurvesConfigRecord(
                config.methods, config.min_percent, config.max_percent, config.step_percent
            )
        case SingleFaceConfig():
            return schema.SingleFaceConfigRecord(config.method, config.face_index)
        case ImpostorConfig() | ParameterSearchConfig():
            return schema.MethodConfigRecord(config.method, config.occlusion_percent)
        case GallerySizeConfig():
            return schema.GallerySizeConfigRecord(config.methods, config.occlusion_percent, config.counts_text)
        case ParameterSweepConfig():
            return schema.ParameterSweepConfigRecord(
                config.method, config.parameter, config.values_text, config.occlusion_percent
            )
        case PaperConfig():
            return schema.PaperConfigRecord(config.protocol_id, config.methods, config.uses_all_test_faces)


def _decode_config(experiment_id: ExperimentId, fields: object) -> ExperimentConfig:
    match experiment_id:
        case ExperimentId.ACCURACY_CURVES:
            curves = msgspec.convert(fields, schema.AccuracyCurvesConfigRecord)
            return AccuracyCurvesConfig(curves.methods, curves.min_percent, curves.max_percent, curves.step_percent)
        case ExperimentId.SINGLE_FACE:
            single_face = msgspec.convert(fields, schema.SingleFaceConfigRecord)
            return SingleFaceConfig(single_face.method, single_face.face_index)
        case ExperimentId.IMPOSTORS:
            impostors = msgspec.convert(fields, schema.MethodConfigRecord)
            return ImpostorConfig(impostors.method, impostors.occlusion_percent)
        case ExperimentId.GALLERY_SIZE:
            gallery_size = msgspec.convert(fields, schema.GallerySizeConfigRecord)
            return GallerySizeConfig(gallery_size.methods, gallery_size.occlusion_percent, gallery_size.counts_text)
        case ExperimentId.PARAMETER_SWEEP:
            sweep = msgspec.convert(fields, schema.ParameterSweepConfigRecord)
            return ParameterSweepConfig(sweep.method, sweep.parameter, sweep.values_text, sweep.occlusion_percent)
        case ExperimentId.PARAMETER_SEARCH:
            search = msgspec.convert(fields, schema.MethodConfigRecord)
            return ParameterSearchConfig(search.method, search.occlusion_percent)
        case ExperimentId.PAPER:
            paper = msgspec.convert(fields, schema.PaperConfigRecord)
            return PaperConfig(paper.protocol_id, paper.methods, paper.uses_all_test_faces)
