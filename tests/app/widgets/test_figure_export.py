"""Tests of exported figures, including how external renderers draw them."""

import io
import shutil
import subprocess
from fnmatch import fnmatchcase

import numpy as np
import pyqtgraph as pg
import pytest
import shiboken6
from defusedxml.ElementTree import fromstring
from PIL import Image
from PySide6.QtWidgets import QMessageBox

from ldmr_gui.app.widgets.factories import create_button, create_column, create_panel
from ldmr_gui.app.widgets.figure_export import render_figure
from ldmr_gui.app.widgets.file_dialogs import IMAGE_FILTER, export_figure
from ldmr_gui.app.widgets.labels import PlainLabel
from ldmr_gui.app.widgets.plot import BasePlot

RENDERER_COMMANDS = {".svg": ["rsvg-convert", "-w", "400"], ".pdf": ["pdftoppm", "-png", "-scale-to", "400", "-"]}


def show_widget(qtbot, widget):
    widget.resize(400, 300)
    with qtbot.waitExposed(widget):
        widget.show()
    return widget


@pytest.fixture
def plot(qtbot):
    plot = BasePlot("A line")
    plot.plot([0, 1, 2], [0, 0.5, 0.2], pen=pg.mkPen("#ff0000", width=3), symbol="o", symbolBrush="#ff0000")
    plot.setRange(xRange=(0, 2), yRange=(0, 0.5))
    show_widget(qtbot, plot).grab()  # The axes compute their width on the first paint.
    qtbot.wait(20)
    yield plot
    shiboken6.delete(plot)  # A plot that is only closed stays connected to `theme.changed`.


def compute_red_mask(content):
    pixels = np.asarray(Image.open(io.BytesIO(content)).convert("RGB").resize((400, 300)), int)
    return pixels[..., 0] - pixels[..., 1] > 128


@pytest.mark.parametrize("suffix", RENDERER_COMMANDS)
def test_external_renderer_output_matches_png(plot, suffix):
    if not shutil.which(RENDERER_COMMANDS[suffix][0]):
        pytest.skip(f"needs {RENDERER_COMMANDS[suffix][0]}")
    rendered_png = subprocess.run(
        RENDERER_COMMANDS[suffix], input=render_figure(plot, suffix), capture_output=True, check=True
    ).stdout
    actual_mask = compute_red_mask(rendered_png)
    expected_mask = compute_red_mask(render_figure(plot, ".png"))
    assert (actual_mask & expected_mask).sum() > 0.6 * (actual_mask | expected_mask).sum()


def test_svg_omits_buttons_and_control_characters(qtbot):
    button = create_button("More")
    figure = show_widget(qtbot, create_panel(create_column(PlainLabel("A\x01da & <b>"), button)))
    svg_text = "".join(fromstring(render_figure(figure, ".svg")).itertext())
    assert "da & <b>" in svg_text and "More" not in svg_text and button.isVisible()


@pytest.mark.parametrize(
    ("input_name", "expected_name", "expected_signature"),
    [("a.pdf", "a.pdf", b"%PDF"), ("a.PDF", "a.PDF", b"%PDF"), ("Fig. 1.2", "Fig. 1.2.png", b"\x89PNG")],
)
def test_export_format_follows_file_name_suffix(
    plot, stub_file_dialogs, tmp_path, input_name, expected_name, expected_signature
):
    stub_file_dialogs(tmp_path / input_name)
    export_figure(plot, "curves")
    assert (tmp_path / expected_name).read_bytes().startswith(expected_signature)


def test_export_rejects_unsupported_suffix(plot, stub_file_dialogs, tmp_path):
    stub_file_dialogs(tmp_path / "curves.jpg")
    export_figure(plot, "curves")
    assert "cannot be saved as .jpg" in plot.findChild(QMessageBox).text() and not any(tmp_path.iterdir())


def test_image_filter_matches_uppercase_suffixes():
    patterns = IMAGE_FILTER.partition("(")[2].partition(")")[0].split()
    assert all(any(fnmatchcase(name, pattern) for pattern in patterns) for name in ("a.jpg", "A.JPG", "A.HEIC"))
