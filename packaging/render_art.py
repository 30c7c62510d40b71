"""Render the accessory templates and the icon from SVG to PNG, for the code that reads them without Qt."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QImage, QPainter
from PySide6.QtSvg import QSvgRenderer

from ldmr_gui.utils.paths import RESOURCES_DIRECTORY

for svg_path in [*RESOURCES_DIRECTORY.glob("stickers/*.svg"), RESOURCES_DIRECTORY / "icons" / "ldmr-gui.svg"]:
    renderer = QSvgRenderer(str(svg_path))
    image = QImage(renderer.defaultSize(), QImage.Format.Format_ARGB32)
    image.fill(Qt.GlobalColor.transparent)
    with QPainter(image) as painter:
        renderer.render(painter)
    image.save(str(svg_path.with_suffix(".png")))
