"""User actions and lookups shared by the tests of the Graph tab."""

from PySide6.QtCore import QPointF, Qt

LEFT_BUTTON = Qt.MouseButton.LeftButton


def show_page(tab, page, qtbot):
    tab_bar = tab.results_panel.tab_widget.tabBar()
    qtbot.mouseClick(tab_bar, LEFT_BUTTON, pos=tab_bar.tabRect(tab.results_panel.tab_widget.indexOf(page)).center())
    qtbot.wait(20)
    return page


def map_to_viewport(plot, x, y):
    """Repaint `plot`, and return the viewport position of the data coordinates (x, y)."""
    plot.viewport().repaint()
    return plot.mapFromScene(plot.getViewBox().mapViewToScene(QPointF(x, y)))


def click_face(tab, face_index, click_and_wait):
    plot = tab.results_panel.node_link_page.plot
    click_and_wait(
        plot.viewport(), map_to_viewport(plot, *tab.model.propagation_result.build_result.node_positions[face_index])
    )


def find_face_indices(tab, prefix):
    """Return the indices of the faces whose file name starts with `prefix`."""
    faces = tab.model.propagation_result.build_result.faces
    return [index for index, face in enumerate(faces) if face.path.name.startswith(prefix)]


def submit_name(tab, name, qtbot, wait_until_idle):
    name_edit = tab.results_panel.inspector.name_edit
    name_edit.setText(name)
    qtbot.keyClick(name_edit, Qt.Key.Key_Return)
    wait_until_idle()
