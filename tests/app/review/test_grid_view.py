import numpy as np
import pytest

from ldmr_gui.app.review.grid_view import ReviewGridView


@pytest.mark.parametrize("selected_fraction", [0, 0.3, 0.95, 1])
def test_select_keys_selects_exactly_those_keys_in_order(qtbot, selected_fraction):
    view = ReviewGridView("Faces", lambda _: None)
    qtbot.addWidget(view)
    rng = np.random.default_rng(0)
    keys = list(range(400))
    groups = np.split(np.array(keys), np.sort(rng.choice(400, 15, replace=False)))
    view.show_groups({str(index): group.tolist() for index, group in enumerate(groups)})
    expected_keys = [key for key in keys if rng.random() < selected_fraction]

    view.select_keys(expected_keys)

    assert view.selected_keys == expected_keys
