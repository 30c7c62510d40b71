"""Refit every file in `resources/fitted/`. See docs/calibration.md."""

import argparse
import os
import pickle
import sys
from collections.abc import Callable
from itertools import chain
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import cv2
import msgspec
from msgspec.structs import replace
from tqdm import tqdm

from ldmr_gui.detection.face_detector import FaceDetector
from ldmr_gui.embedding.onnx_network import OnnxNetwork
from ldmr_gui.face_analysis.calibration import SFACE_CALIBRATION_FILE, Calibration, compute_fingerprint
from ldmr_gui.face_analysis.calibration_fit import fit_calibration, load_demo_faces, select_input_scaling
from ldmr_gui.face_analysis.fitted_parameters import PARAMETERS_FILE, FittedParameters
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.face_analysis.network import FaceNetwork
from ldmr_gui.face_analysis.occlusion_mask import OCCLUSION_MODEL_FILE
from ldmr_gui.face_analysis.templates import TemplateExtractor
from ldmr_gui.fitting.corpus import Corpus, FaceTable
from ldmr_gui.fitting.datasets import Datasets, load_datasets
from ldmr_gui.fitting.decision import fit_ldmr_confidence, fit_network_parameters
from ldmr_gui.fitting.face_verifier import fit_face_verifier
from ldmr_gui.fitting.fusion_weights import fit_fusion_weights
from ldmr_gui.fitting.occlusion_model import fit_occlusion_model
from ldmr_gui.fitting.scenarios import generate_scenarios
from ldmr_gui.fitting.thresholds import fit_quality_thresholds, fit_similarity_thresholds
from ldmr_gui.fitting.trials import collect_fusion_terms, run_trials
from ldmr_gui.utils.atomic_files import replace_file
from ldmr_gui.utils.paths import FITTED_DIRECTORY
from ldmr_gui.utils.records import read_record, write_record

MIN_FUSION_GALLERY_SIZE = 15  # people; in smaller galleries nearly any weights identify everybody


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m ldmr_gui.fitting", description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of face sets; see docs/calibration.md")
    parser.add_argument("--face-model", type=Path, required=True, help="YuNet's file")
    parser.add_argument("--face-network", type=Path, required=True, help="SFace's file")
    parser.add_argument("--checkpoints", type=Path, help="a directory of your own that keeps each stage's result")
    return parser.parse_args()


def run_stage[ValueT](checkpoint_directory: Path | None, name: str, compute_value: Callable[[], ValueT]) -> ValueT:
    """Return the stage's result, from its checkpoint if there is one."""
    print(f"Stage: {name}", file=sys.stderr, flush=True)
    if not checkpoint_directory:
        return compute_value()
    path = checkpoint_directory / f"{name}.pickle"
    if not path.exists():
        checkpoint_directory.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(compute_value()))
    return pickle.loads(path.read_bytes())


def fit_sface_calibration(network: OnnxNetwork, corpus: Corpus, datasets: Datasets) -> Calibration:
    """Return the network's calibration on unoccluded faces of `datasets`, with its fingerprint."""
    single_sets = [datasets.distractors, datasets.impostors, *datasets.demographics]
    faces = [face for image_set in single_sets for face in corpus.get_calibration_faces(image_set)]
    faces += [
        face for name in ("lfw", "orl") for face in corpus.get_calibration_faces(datasets.splits[name].gallery, 2)
    ]
    scaling = select_input_scaling(network)
    return replace(fit_calibration(network, scaling, faces), fingerprint=compute_fingerprint(network, scaling))


def fit_image_models(arguments: argparse.Namespace, corpus: Corpus, datasets: Datasets) -> dict[str, Models]:
    """Fit and write the occlusion model and SFace's calibration. Return the models for each `NetworkParameters`."""
    checkpoints = arguments.checkpoints
    splits = datasets.splits
    image_sets = 3 * [datasets.distractors, datasets.impostors, *datasets.demographics, splits["lfw"].probes]
    image_sets += 4 * [splits["orl"].gallery, splits["orl"].probes, splits["yale"].probes]
    image_sets += 3 * [splits["yale"].gallery, splits["webcam"].probes]
    faces = [face for image_set in image_sets for face in corpus.get_calibration_faces(image_set)]
    occlusion_model = run_stage(checkpoints, "occlusion model", lambda: fit_occlusion_model(faces))
    write_record(FITTED_DIRECTORY / OCCLUSION_MODEL_FILE, occlusion_model)

    network = OnnxNetwork(arguments.face_network)
    calibration = run_stage(checkpoints, "calibration", lambda: fit_sface_calibration(network, corpus, datasets))
    scaling = calibration.scaling
    human_faces = corpus.get_detected_faces()[::2]
    verifier = run_stage(
        checkpoints,
        "face verifier",
        lambda: fit_face_verifier(network, scaling, corpus.detector, human_faces, datasets),
    )
    write_record(FITTED_DIRECTORY / SFACE_CALIBRATION_FILE, replace(calibration, face_verifier=verifier))
    calibration = read_record(FITTED_DIRECTORY / SFACE_CALIBRATION_FILE, Calibration)

    # The parameters for other networks are fitted on SFace, with the similarity model that an unknown network gets.
    demo_calibration = run_stage(
        checkpoints, "demo calibration", lambda: fit_calibration(network, scaling, load_demo_faces())
    )
    calibrations = {
        "sface": calibration,
        "other_networks": replace(calibration, similarity=demo_calibration.similarity, fingerprint=None),
    }
    return {name: Models(corpus.detector, FaceNetwork(network, calibrations[name])) for name in calibrations}


def fit_parameters(
    checkpoints: Path | None, corpus: Corpus, datasets: Datasets, models: dict[str, Models]
) -> FittedParameters:
    """Fit the fusion weights, the confidence estimators and the thresholds of `parameters.json`."""

    def compute_face_embeddings() -> FaceTable:
        for scenario in generate_scenarios(corpus, datasets):
            TemplateExtractor(models["sface"], scenario.gallery).extract_templates(
                [*scenario.gallery, *scenario.probes]
            )
        return corpus.faces

    corpus.faces = run_stage(checkpoints, "embeddings", compute_face_embeddings)
    scenarios = list(generate_scenarios(corpus, datasets))
    large_scenarios = [scenario for scenario in scenarios if scenario.person_count >= MIN_FUSION_GALLERY_SIZE]
    terms = run_stage(checkpoints, "fusion terms", lambda: collect_fusion_terms(large_scenarios, models["sface"]))
    weights = fit_fusion_weights(terms)
    trial_lists = (run_trials(scenario, models, weights) for scenario in tqdm(scenarios, disable=None, delay=1))
    trials = run_stage(checkpoints, "trials", lambda: list(chain.from_iterable(trial_lists)))
    ldmr_confidence = fit_ldmr_confidence(trials)
    network_parameters = {
        name: fit_network_parameters(
            trials, name, ldmr_confidence, fit_similarity_thresholds(corpus, datasets, models[name], name)
        )
        for name in models
    }
    return FittedParameters(ldmr_confidence, weights, fit_quality_thresholds(corpus, datasets), **network_parameters)


def main() -> None:
    arguments = parse_arguments()
    cv2.setNumThreads(1)
    sys.setswitchinterval(0.0005)
    datasets = load_datasets(arguments.data)
    corpus = Corpus(FaceDetector(arguments.face_model))

    def detect_faces() -> FaceTable:
        list(generate_scenarios(corpus, datasets))
        return corpus.faces

    corpus.faces = run_stage(arguments.checkpoints, "faces", detect_faces)
    models = fit_image_models(arguments, corpus, datasets)
    parameters = fit_parameters(arguments.checkpoints, corpus, datasets, models)
    replace_file(FITTED_DIRECTORY / PARAMETERS_FILE, msgspec.json.format(msgspec.json.encode(parameters)) + b"\n")


if __name__ == "__main__":
    main()
