"""The light and dark color schemes, the icons and the style sheet."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from string import Template

import qtawesome
from PySide6.QtCore import QEvent, QObject, QTimer, Signal
from PySide6.QtGui import QAction, QColor, QIcon, QPalette
from PySide6.QtWidgets import QAbstractButton, QApplication, QWidget
from shiboken6 import isValid

from ldmr_gui.utils.paths import RESOURCES_DIRECTORY

FONT_SIZES_PX = {"small": 11, "body": 13, "title": 16, "headline": 30}
LECTURE_SCALE = 1.5

# Based on the Okabe-Ito palette, which is distinguishable under every common color vision deficiency.
SERIES_COLORS = ("#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c6bb1", "#b5a80f", "#7f7f7f")


@dataclass(frozen=True)
class ThemeColors:
    """A color scheme, as hexadecimal RGB strings."""

    window: str
    card: str
    inset: str
    """The background of images and of hovered items."""
    border: str
    text: str
    muted: str
    neutral: str
    """Data that is neither the predicted identity nor selected."""
    accent: str
    """The predicted identity, in every view."""
    on_accent: str
    accent_tint: str
    warning: str
    warning_tint: str


LIGHT_COLORS = ThemeColors(
    window="#f1f3f6",
    card="#ffffff",
    inset="#e6e9ee",
    border="#d5dae1",
    text="#1b2230",
    muted="#5c6675",
    neutral="#aab3c0",
    accent="#1f63dd",
    on_accent="#ffffff",
    accent_tint="#dfeafd",
    warning="#9a5700",
    warning_tint="#fdf0d9",
)
DARK_COLORS = ThemeColors(
    window="#15181e",
    card="#1f232b",
    inset="#2a2f39",
    border="#39404c",
    text="#e8ebf0",
    muted="#9ba5b4",
    neutral="#5c6677",
    accent="#66a3ff",
    on_accent="#0c1626",
    accent_tint="#233654",
    warning="#f2b458",
    warning_tint="#3d3018",
)

# Maps each `ThemeColors` field to a palette role. The style sheet refers to these roles and includes the lecture mode
# sizes, so it is set only once: setting it restyles every widget synchronously, which blocks the GUI thread.
PALETTE_ROLES = {
    "window": "window",
    "card": "base",
    "inset": "midlight",
    "border": "mid",
    "text": "text",
    "muted": "placeholder-text",
    "neutral": "dark",
    "accent": "link",
    "on_accent": "bright-text",
    "accent_tint": "highlight",
    "warning": "link-visited",
    "warning_tint": "shadow",
}
RESTYLE_TIME_SLICE_SECONDS = 0.008
RESTYLE_INTERVAL_MS = 3


class Theme(QObject):
    """The current theme. Custom-painted widgets read `colors` and `scale`, and connect to `changed`."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.colors = LIGHT_COLORS
        self.scale = 1.0
        self._restyle_queue: deque[tuple[QWidget, Callable[[], object]]] = deque()

    @property
    def is_dark(self) -> bool:
        return self.colors is DARK_COLORS

    @property
    def is_lecture_mode(self) -> bool:
        return self.scale > 1

    @property
    def is_restyling(self) -> bool:
        """Whether some widgets still have the previous theme."""
        return bool(self._restyle_queue)

    def apply_to_window(self, window: QWidget, is_dark: bool, is_lecture_mode: bool = False) -> None:
        """Set the color scheme and the font scale, restyle `window` and its descendants, and emit `changed`."""
        self.colors = DARK_COLORS if is_dark else LIGHT_COLORS
        self.scale = LECTURE_SCALE if is_lecture_mode else 1.0
        QApplication.setPalette(self._build_palette())
        window.setProperty("lecture", is_lecture_mode)
        if window.styleSheet():
            self._repaint_in_steps(window)
            for widget in [window, *window.findChildren(QWidget)]:
                self.schedule_restyle(widget, partial(self._restyle_widget, widget))
            for action in window.findChildren(QAction):
                self._recolor_icon(action)
        else:
            window.setStyleSheet(_build_style_sheet())
        self.changed.emit()

    def _repaint_in_steps(self, window: QWidget) -> None:
        """Suspend the repaint of `window` until its widgets have been rendered offscreen, in time slices.

        The first paint after a restyle refills the style sheet, glyph and axis caches, and costs three normal ones.
        """
        window.installEventFilter(self)
        visible_widgets = [widget for widget in window.findChildren(QWidget) if widget.isVisible()]
        parent_widgets = {widget.parentWidget() for widget in visible_widgets}
        self._enqueue_call(window, partial(self._resume_painting, window), is_urgent=True)
        for widget in visible_widgets:
            if widget not in parent_widgets:
                self._enqueue_call(widget, widget.grab, is_urgent=True)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        return event.type() == QEvent.Type.UpdateRequest

    def _resume_painting(self, window: QWidget) -> None:
        window.removeEventFilter(self)
        QApplication.postEvent(window, QEvent(QEvent.Type.UpdateRequest))

    def _restyle_widget(self, widget: QWidget) -> None:
        widget.style().unpolish(widget)
        widget.style().polish(widget)
        QApplication.sendEvent(widget, QEvent(QEvent.Type.StyleChange))
        if isinstance(widget, QAbstractButton):
            self._recolor_icon(widget)

    def _recolor_icon(self, target: QAction | QAbstractButton) -> None:
        if icon_name := target.property("iconName"):
            self.set_icon(target, icon_name)

    def schedule_restyle(self, widget: QWidget, restyle: Callable[[], None]) -> None:
        """Call `restyle` now if `widget` is visible, or else queue the call."""
        if widget.isVisible():
            restyle()
        else:
            self._enqueue_call(widget, restyle)

    def _enqueue_call(self, widget: QWidget, call: Callable[[], object], is_urgent: bool = False) -> None:
        """Queue `call`, at the front if `is_urgent`. It is dropped if `widget` is deleted first."""
        if not self._restyle_queue:
            QTimer.singleShot(RESTYLE_INTERVAL_MS, self._process_restyle_queue)
        self._restyle_queue.insert(0 if is_urgent else len(self._restyle_queue), (widget, call))

    def _process_restyle_queue(self) -> None:
        """Run queued calls for one time slice, then return to the event loop."""
        deadline = time.perf_counter() + RESTYLE_TIME_SLICE_SECONDS
        while self._restyle_queue and time.perf_counter() < deadline:
            widget, restyle = self._restyle_queue.popleft()
            if isValid(widget):
                restyle()
        if self._restyle_queue:
            QTimer.singleShot(RESTYLE_INTERVAL_MS, self._process_restyle_queue)

    def create_icon(self, name: str, color: str | None = None) -> QIcon:
        """Return the Material Design icon `name`, such as "brush", in `color` or else in the theme's colors."""
        colors = self.colors
        return _load_icon(name, color or colors.text, color or colors.accent, colors.neutral)

    def set_icon(self, target: QAction | QAbstractButton, name: str) -> None:
        """Set the icon `name` on `target`, and recolor it whenever the theme changes."""
        target.setProperty("iconName", name)
        target.setIcon(self.create_icon(name, self.colors.on_accent if target.property("role") == "primary" else None))

    def _build_palette(self) -> QPalette:
        colors = self.colors
        roles = QPalette.ColorRole
        palette = QPalette(QColor(colors.card), QColor(colors.window))
        for color_name, role_name in PALETTE_ROLES.items():
            palette.setColor(roles[role_name.title().replace("-", "")], QColor(getattr(colors, color_name)))
        for role in (roles.WindowText, roles.ButtonText, roles.ToolTipText, roles.HighlightedText):
            palette.setColor(role, QColor(colors.text))
        palette.setColor(roles.ToolTipBase, QColor(colors.card))
        palette.setColor(roles.AlternateBase, QColor(colors.window))
        palette.setColor(roles.Accent, QColor(colors.accent))
        for role in (roles.WindowText, roles.Text, roles.ButtonText):
            palette.setColor(QPalette.ColorGroup.Disabled, role, QColor(colors.neutral))
        return palette


def _build_style_sheet() -> str:
    values = {name: f"palette({role})" for name, role in PALETTE_ROLES.items()}
    for name, size in FONT_SIZES_PX.items():
        values |= {name: f"{size}px", f"large_{name}": f"{round(size * LECTURE_SCALE)}px"}
    template = Template((RESOURCES_DIRECTORY / "style.qss").read_text(encoding="utf-8"))
    return template.substitute(values, icons=(RESOURCES_DIRECTORY / "icons").as_posix())


@cache
def _load_icon(name: str, color: str, checked_color: str, disabled_color: str) -> QIcon:
    return qtawesome.icon(f"mdi6.{name}", color=color, color_on=checked_color, color_disabled=disabled_color)


theme = Theme()
