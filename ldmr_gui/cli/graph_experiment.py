"""The options of `ldmr evaluate --experiment graphs`, as graph configurations and a protocol."""

from argparse import Namespace
from collections.abc import Sequence

import numpy as np

from ldmr_gui.cli.output import TerminalProgress, print_warning
from ldmr_gui.evaluation.graph_comparison import TABLE_1_CONFIGS, GraphConfig, GraphProtocol, unify_features
from ldmr_gui.evaluation.graph_datasets import ORL_ACCURACIES, YALE_B_ACCURACIES, is_orl_dataset, select_yale_faces
from ldmr_gui.evaluation.label_propagation import DEFAULT_SPLIT_COUNT
from ldmr_gui.gallery.loader import Gallery
from ldmr_gui.graphs.base import check_graph_size
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.parameters import get_parameter_specs, parse_parameter


def parse_graph_configs(options: Namespace) -> list[GraphConfig]:
    """Return the graphs of `--methods` with their `--set` parameters. Only `--set` can give them different features."""
    names = list(dict.fromkeys(name.lower() for name in options.methods or ["all"]))
    for name in names:
        if name != "all" and name not in TABLE_1_CONFIGS:
            raise InputError(
                f"--methods must be all, or some of {', '.join(TABLE_1_CONFIGS)} for --experiment graphs, got {name!r}."
            )
    configs = unify_features([TABLE_1_CONFIGS[name] for name in (TABLE_1_CONFIGS if "all" in names else names)])
    # METHOD.NAME assignments are applied last, so they override NAME assignments.
    for key, text in sorted(options.set, key=lambda assignment: "." in assignment[0]):
        configs = _assign_parameter(configs, key, text)
    return configs


def _assign_parameter(configs: Sequence[GraphConfig], key: str, text: str) -> list[GraphConfig]:
    """Return `configs` with the parameter `key`, which is NAME or METHOD.NAME, parsed from `text`."""
    config_name, _, name = key.rpartition(".")
    specs_by_name = {config.name: get_parameter_specs(config.create_graph()) for config in configs}
    target_names = [
        target for target, specs in specs_by_name.items() if config_name.lower() in ("", target) and name in specs
    ]
    if not target_names:
        valid_parameters = "; ".join(f"{target} has {', '.join(specs)}" for target, specs in specs_by_name.items())
        raise InputError(f"--set {key} is not a parameter of any selected graph: {valid_parameters}.")
    return [
        config.replace_parameters(**{name: parse_parameter(config.create_graph(), name, text)})
        if config.name in target_names
        else config
        for config in configs
    ]


def create_graph_protocol(options: Namespace, gallery: Gallery, configs: Sequence[GraphConfig]) -> GraphProtocol:
    """Return the protocol on all of `gallery`, on a sample of `--faces`, or on the paper's part of Extended Yale B."""
    faces = list(gallery.entries)
    published_means = {}
    if options.faces:
        indices = np.random.default_rng(options.seed).permutation(len(faces))[: options.faces]
        faces = [faces[index] for index in sorted(indices)]
    elif yale_faces := select_yale_faces(gallery.entries + gallery.underexposed_faces):
        print_warning("using the first 50 images of the first 20 people, as the paper does; --faces selects from all")
        faces = yale_faces
        published_means = YALE_B_ACCURACIES
    check_graph_size(len(faces))
    images = [face.tight for face in faces]
    people = [face.person for face in faces]
    protocol = GraphProtocol(
        images,
        people,
        options.splits or DEFAULT_SPLIT_COUNT,
        options.seed,
        str(gallery.directory),
        published_means=ORL_ACCURACIES if is_orl_dataset(images, people) else published_means,
    )
    with TerminalProgress() as progress:
        return protocol.add_embeddings(faces, gallery.preparer.models, configs, progress)
