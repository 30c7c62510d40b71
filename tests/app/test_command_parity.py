"""The window, the CLI and the API select the same models and return the same predictions."""

import json

import pytest
from networks import save_toy_network
from scenes import compose_photo, create_portrait, get_demo_path, read_demo_face, save_image, save_video
from ui_actions import find_menu_action
from video_scenes import FRAME_RATE, create_stationary_frames

from ldmr_gui import Models, Recogniser, find_appearances, load_gallery
from ldmr_gui.cli.main import main


@pytest.mark.parametrize("with_network", [False, True])
def test_window_cli_and_api_return_identical_predictions(
    small_gallery_window, small_gallery, wait_until_idle, stub_file_dialogs, tmp_path, capsys, with_network
):
    tab = small_gallery_window.identify_tab
    if with_network:  # The network is selected only in the window.
        stub_file_dialogs(save_toy_network(tmp_path / "toy.onnx"))
        find_menu_action(small_gallery_window, "Use a face network").trigger()
        wait_until_idle()
    photos = [
        save_image(create_portrait(4, 8), tmp_path / "1.png"),
        save_image(create_portrait(2, 8, "sunglasses"), tmp_path / "2.png"),
        save_image(
            compose_photo((read_demo_face(5, 8), 400, 240, 280), (read_demo_face(30, 8), 130, 240, 220)),
            tmp_path / "3.jpg",
        ),
        get_demo_path(3, 9),
        get_demo_path(20, 8),
    ]
    video = save_video(
        [
            *create_stationary_frames(read_demo_face(2, 8), FRAME_RATE),
            *create_stationary_frames(read_demo_face(30, 8), FRAME_RATE),
        ],
        tmp_path / "a.avi",
        FRAME_RATE,
    )

    tab.clear_action.trigger()
    tab.add_files(photos)
    wait_until_idle()
    window_predictions = [
        (person, confidence) for _, person, _, confidence, *_ in list(tab.prediction_model.iter_csv_rows())[1:]
    ]
    tab.add_files([video])
    wait_until_idle()
    window_predictions += [
        (appearance.person, round(appearance.confidence, 4))
        for appearance in tab.live_controller.timeline_model.appearances
    ]

    assert main(["identify", *map(str, [small_gallery, *photos, video]), "--json"]) == 0
    records = map(json.loads, capsys.readouterr().out.splitlines())
    cli_predictions = [
        (face["person"], face["confidence"]) for record in records for face in (record, *record["other_faces"])
    ]

    gallery = load_gallery(small_gallery)
    recognizer = Recogniser(gallery.entries)
    faces = [face for prepared in gallery.preparer.prepare(photos) for face in prepared.faces]
    api_predictions = [*recognizer.guess_many(faces), *find_appearances(video, recognizer)]

    assert bool(Models.load().network) == (recognizer.identify(faces[0]).contributions is not None) == with_network
    assert len(window_predictions) >= 7
    assert (
        window_predictions
        == cli_predictions
        == [(prediction.person, round(prediction.confidence, 4)) for prediction in api_predictions]
    )
