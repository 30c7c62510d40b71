"""The toolbar for drawing occlusions on the current probe."""

import random
from dataclasses import replace
from pathlib import Path

import numpy as np
from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtGui import QAction, QActionGroup
from PySide6.QtWidgets import QWidget

from ldmr_gui.app.identify.canvas import CanvasTool, ProbeCanvas
from ldmr_gui.app.identify.current_probe_model import CurrentProbeModel
from ldmr_gui.app.identify.image_exporter import OccludedImageExporter
from ldmr_gui.app.identify.probe import Probe, ProbeScene
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.state.image_loader import ImageLoader
from ldmr_gui.app.widgets.crop_editor import CROP_HELP_TEXT
from ldmr_gui.app.widgets.factories import (
    create_action,
    create_combo_box,
    create_row,
    create_separator,
    create_slider,
    create_tool_button,
)
from ldmr_gui.app.widgets.file_dialogs import prompt_open_path, prompt_save_path
from ldmr_gui.app.widgets.labels import PlainLabel
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP
from ldmr_gui.imaging.eye_positions import EyePosition, estimate_eye_position
from ldmr_gui.imaging.fills import BUILTIN_FILLS, get_builtin_fill
from ldmr_gui.imaging.occlusion import BlockOcclusion, BoxOcclusion, create_block
from ldmr_gui.imaging.occlusion_templates import AccessoryOcclusion, create_accessory
from ldmr_gui.utils.array_types import ImageArray

# The text, icon name, shortcut and tooltip of each tool.
TOOL_SPECS = {
    CanvasTool.BRUSH: ("Brush", "brush", "B", ""),
    CanvasTool.RECTANGLE: ("Rectangle", "rectangle-outline", "R", ""),
    CanvasTool.ELLIPSE: ("Ellipse", "ellipse-outline", "O", ""),
    CanvasTool.ERASER: ("Eraser", "eraser", "E", ""),
    CanvasTool.MOVE: (
        "Move",
        "cursor-move",
        "V",
        "Move or resize a sticker or a shape (arrows, + and −, Delete), or pan a zoomed image",
    ),
    CanvasTool.CROP: ("Crop", "crop", "C", f"Crop a face manually. {CROP_HELP_TEXT}"),
}
# The icon name and shortcut of each accessory template.
TEMPLATE_SPECS = {"sunglasses": ("sunglasses", "G"), "mask": ("face-mask-outline", "M"), "scarf": ("waves", "S")}
FILL_LABELS = {name: name.capitalize() for name in BUILTIN_FILLS} | {"face": "Another face", "file": "Image file…"}
MAX_FILL_SIZE_PX = 512


class OcclusionToolbar(QWidget):
    """Controls for the canvas tool, the accessory templates, the block occlusion and the fill."""

    fill_changed = Signal(object)
    """Carries the fill image."""

    def __init__(
        self, context: AppContext, current_probe: CurrentProbeModel, canvas: ProbeCanvas, shortcut_widget: QWidget
    ) -> None:
        """Create the toolbar. Its shortcuts are active while `shortcut_widget` is visible."""
        super().__init__()
        self._gallery_model = context.gallery_model
        self._notifications = context.notifications
        self._current_probe = current_probe
        self._canvas = canvas
        self._fill_loader = ImageLoader(context.jobs, self)
        self._fill_loader.failed.connect(
            lambda reason, path: self._notifications.post_warning(f"{path.name}: {reason}.")
        )
        self._exporter = OccludedImageExporter(context, self)
        self._is_resizing_block = False
        self._was_crop_required = False
        self._fill_index = 0

        self.tool_actions = {tool: self._create_tool_action(tool, shortcut_widget) for tool in TOOL_SPECS}
        tool_group = QActionGroup(self)
        for action in self.tool_actions.values():
            tool_group.addAction(action)
        self.template_actions = {name: self._create_template_action(name, shortcut_widget) for name in TEMPLATE_SPECS}
        self.clear_action = create_action(
            shortcut_widget, "&Clear occlusions", lambda: current_probe.set_occlusions(()), "broom", "Ctrl+Backspace"
        )
        self.save_action = create_action(
            shortcut_widget, "Occluded image…", self._save_occluded_image, shortcut="Ctrl+S"
        )

        self.brush_size_slider = create_slider("Brush size", 1, 25, round(100 * canvas.brush.radius), "Brush size")
        self.brush_size_slider.valueChanged.connect(lambda size: setattr(canvas.brush, "radius", size / 100))
        self.brush_size_slider.setFixedWidth(64)
        self.block_size_slider = create_slider(
            "Block size", 0, 90, 0, "The occlusion ratio of a square block, from 0 to 90% of the face"
        )
        self._block_label = PlainLabel(role="muted")
        self.block_size_slider.setMinimumWidth(60)
        self.block_size_slider.setMaximumWidth(150)
        self.block_size_slider.valueChanged.connect(self._resize_block)
        self.block_size_slider.sliderReleased.connect(lambda: setattr(self, "_is_resizing_block", False))
        self.fill_combo_box = create_combo_box(
            "Fill", FILL_LABELS, "The fill of the brush, the shapes and the block occlusion"
        )
        self.fill_combo_box.activated.connect(self._on_fill_selected)
        self._fill_loader.loaded.connect(lambda image: self._set_fill(image, self.fill_combo_box.findData("file")))

        tool_buttons = [create_tool_button(action) for action in self.tool_actions.values()]
        undo_history = context.undo_history
        edit_actions = (undo_history.undo_action, undo_history.redo_action, self.clear_action)
        self.setLayout(
            create_row(
                *tool_buttons[:4],
                self.brush_size_slider,
                create_separator(),
                *(create_tool_button(action, show_text=True) for action in self.template_actions.values()),
                create_separator(),
                self._block_label,
                (self.block_size_slider, 20),
                self.fill_combo_box,
                create_separator(),
                *tool_buttons[4:],
                None,
                *map(create_tool_button, edit_actions),
                spacing=4,
            )
        )
        self.select_tool(CanvasTool.BRUSH)
        for signal in (current_probe.scene_changed, current_probe.image_changed, canvas.zoom_controller.changed):
            signal.connect(self._update_controls)
        self._update_controls()

    def select_tool(self, tool: CanvasTool) -> None:
        """Activate `tool`. The crop tool creates a centered crop if the image has none."""
        self._set_tool(tool)
        if tool is CanvasTool.CROP and not self._canvas.image.isNull() and not self._current_probe.scene.crops:
            self._current_probe.move_crop(self._canvas.create_default_crop())
        if tool in (CanvasTool.CROP, CanvasTool.MOVE):
            self._canvas.setFocus()

    def _set_tool(self, tool: CanvasTool) -> None:
        self.tool_actions[tool].setChecked(True)
        self._canvas.set_tool(tool)

    def restore_defaults(self) -> None:
        """Select the brush and the first fill."""
        self.select_tool(CanvasTool.BRUSH)
        self.fill_combo_box.setCurrentIndex(0)
        self._on_fill_selected()

    def _create_tool_action(self, tool: CanvasTool, shortcut_widget: QWidget) -> QAction:
        text, icon_name, shortcut, tooltip = TOOL_SPECS[tool]
        action = create_action(shortcut_widget, text, lambda: self.select_tool(tool), icon_name, shortcut, tooltip)
        action.setCheckable(True)
        return action

    def _create_template_action(self, name: str, shortcut_widget: QWidget) -> QAction:
        icon_name, shortcut = TEMPLATE_SPECS[name]
        action = create_action(
            shortcut_widget,
            name.capitalize(),
            lambda: self._toggle_template(name),
            icon_name,
            shortcut,
            f"Add or remove the {name} occlusion",
        )
        action.setCheckable(True)
        return action

    def _toggle_template(self, name: str) -> None:
        """Remove the accessory `name` if it is present. Otherwise add it, aligned with the eyes."""
        occlusions = self._current_probe.scene.occlusions
        gallery = self._gallery_model.gallery
        other_occlusions = tuple(
            occlusion
            for occlusion in occlusions
            if not (isinstance(occlusion, AccessoryOcclusion) and occlusion.name == name)
        )
        if len(other_occlusions) < len(occlusions):
            self._current_probe.set_occlusions(other_occlusions)
            return
        is_cropped_face = gallery and self._current_probe.scene.selected_crop == FULL_IMAGE_CROP
        eye_position = estimate_eye_position(gallery.entries) if gallery and is_cropped_face else EyePosition()
        self._current_probe.set_occlusions((*occlusions, create_accessory(name, eye_position)))
        self.select_tool(CanvasTool.MOVE)

    def _find_block(self) -> BlockOcclusion | None:
        return next(
            (occlusion for occlusion in self._current_probe.scene.occlusions if isinstance(occlusion, BlockOcclusion)),
            None,
        )

    def _resize_block(self, percent: int) -> None:
        """Resize the block occlusion to `percent` of the face area. Zero removes it."""
        block = self._find_block()
        position = np.array([0.5, 0.65])
        if block:  # preserve the position, as a fraction of the space that the block leaves free
            top_left, bottom_right = np.reshape(block.box, (2, 2))
            free_space = 1 - (bottom_right - top_left)
            position = np.where(free_space > 1e-6, np.clip(top_left / np.maximum(free_space, 1e-6), 0, 1), position)
        resized_blocks = (
            [create_block(percent / 100, self._canvas.brush.fill, (position[0], position[1]))] if percent else []
        )
        self._current_probe.set_occlusions(
            (
                *(occlusion for occlusion in self._current_probe.scene.occlusions if occlusion is not block),
                *resized_blocks,
            ),
            self._is_resizing_block,
        )
        self._is_resizing_block = self.block_size_slider.isSliderDown()

    def _on_fill_selected(self) -> None:
        name = self.fill_combo_box.currentData()
        index = self.fill_combo_box.currentIndex()
        self.fill_combo_box.setCurrentIndex(self._fill_index)  # show the previous fill until the new one is loaded
        self._fill_loader.cancel_loading()
        gallery = self._gallery_model.gallery
        if name in BUILTIN_FILLS:
            self._set_fill(get_builtin_fill(name), index)
        elif name == "face" and gallery and gallery.entries:
            predicted_person = (
                self._current_probe.explanation.prediction.person if self._current_probe.explanation else None
            )
            other_entries = [entry for entry in gallery.entries if entry.person != predicted_person]
            self._set_fill(random.choice(other_entries or gallery.entries).tight_color, index)
        elif name == "file":
            path = prompt_open_path(self, "Choose a fill image")
            if path:
                self._fill_loader.load_image(path, MAX_FILL_SIZE_PX)

    def _set_fill(self, fill: ImageArray, index: int) -> None:
        """Use `fill` for new occlusions and for the existing block, and show item `index` in the combo box."""
        self._select_fill(fill, index)
        block = self._find_block()
        if block:
            self._current_probe.set_occlusions(
                tuple(
                    replace(block, fill=fill) if occlusion is block else occlusion
                    for occlusion in self._current_probe.scene.occlusions
                )
            )

    def _select_block_fill(self, block: BlockOcclusion) -> None:
        """Select the fill of `block` if it is built in, since the tour, a preset or an undo step may have set it."""
        for name in BUILTIN_FILLS:
            if block.fill is not self._canvas.brush.fill and np.array_equal(block.fill, get_builtin_fill(name)):
                self._select_fill(block.fill, self.fill_combo_box.findData(name))

    def _select_fill(self, fill: ImageArray, index: int) -> None:
        self._canvas.brush.fill = fill
        self._fill_index = index
        self.fill_combo_box.setCurrentIndex(index)
        self.fill_changed.emit(fill)

    def _save_occluded_image(self) -> None:
        if self._current_probe.image is not None:
            self.prompt_and_save_image(self._current_probe.probe, self._current_probe.image, self._current_probe.scene)

    def prompt_and_save_image(self, probe: Probe | None, image: ImageArray, scene: ProbeScene) -> None:
        """Prompt for a path, and save `image` with the occlusions of `scene`. `probe` is None for a live frame."""
        stem = Path(probe.name).stem.replace(":", "-") if probe else "Camera"
        path = prompt_save_path(
            self,
            f"{stem} occluded" if scene.occlusions or (probe and isinstance(probe.source, Path)) else stem,
            (".png", ".jpg"),
        )
        if path:
            self._exporter.export_image(path, probe, image, scene)

    def _update_tools(self) -> None:
        """Enable the tools that apply. An image without a face selects the crop tool, and others leave it."""
        current_probe = self._current_probe
        probe = current_probe.probe
        has_still_image = bool(probe) and current_probe.image is not None
        needs_crop = has_still_image and not current_probe.scene.crops
        has_box_occlusion = any(isinstance(occlusion, BoxOcclusion) for occlusion in current_probe.scene.occlusions)
        is_enabled_by_tool = dict.fromkeys(CanvasTool, not needs_crop) | {
            CanvasTool.MOVE: has_box_occlusion or self._canvas.zoom_controller.zoom > 1,
            CanvasTool.CROP: has_still_image,
        }
        for tool, is_enabled in is_enabled_by_tool.items():
            self.tool_actions[tool].setEnabled(is_enabled)
        has_detected_faces = self._was_crop_required and not needs_crop and probe and not probe.has_manual_crop
        self._was_crop_required = needs_crop
        if not is_enabled_by_tool[self._canvas.brush.tool] or has_detected_faces:
            self._set_tool(CanvasTool.CROP if needs_crop else CanvasTool.BRUSH)

    def _update_controls(self) -> None:
        occlusions = self._current_probe.scene.occlusions
        has_image = self._current_probe.image is not None
        can_occlude = has_image and bool(self._current_probe.live_token or self._current_probe.scene.crops)
        self.clear_action.setEnabled(bool(occlusions))
        self.save_action.setEnabled(has_image)
        self.block_size_slider.setEnabled(can_occlude)
        self._update_tools()
        for name, action in self.template_actions.items():
            action.setEnabled(can_occlude)
            action.setChecked(
                any(isinstance(occlusion, AccessoryOcclusion) and occlusion.name == name for occlusion in occlusions)
            )
        block = self._find_block()
        if block:
            self._select_block_fill(block)
        left, top, right, bottom = block.box if block else (0, 0, 0, 0)
        with QSignalBlocker(self.block_size_slider):
            self.block_size_slider.setValue(round(100 * min(abs((right - left) * (bottom - top)), 1)))
        self._block_label.setText(f"Block {self.block_size_slider.value():2}%".replace("  ", " \N{FIGURE SPACE}"))
