"""The view of a sweep's measurements, as a plot and as a table."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem, QTabWidget

from ldmr_gui.app.robustness.series_plot import TablePlot
from ldmr_gui.app.widgets.factories import create_column, create_combo_box, create_panel, set_accessible_name
from ldmr_gui.app.widgets.file_dialogs import export_figure
from ldmr_gui.app.widgets.labels import PlainLabel
from ldmr_gui.evaluation.tables import ResultTable


class ResultTableView(QTabWidget):
    """Shows one of several tables, selected by its metric."""

    def __init__(self) -> None:
        super().__init__()
        self._tables: list[ResultTable] = []
        self.plot = TablePlot()
        self._caption_label = PlainLabel(role="muted", word_wrap=True)
        self.table_widget = set_accessible_name(QTableWidget(), "Table of results")
        self.table_widget.setShowGrid(False)
        self.table_widget.setCornerButtonEnabled(False)
        self.table_widget.setStyleSheet("QTableCornerButton::section, QHeaderView::section { border: none; }")
        self.table_widget.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.table_widget.setTabKeyNavigation(False)
        self.table_widget.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.metric_combo = create_combo_box("Metric", {}, "The metric that the plot and the table show")
        self.metric_combo.setSizeAdjustPolicy(self.metric_combo.SizeAdjustPolicy.AdjustToContents)
        self.metric_combo.activated.connect(self._show_current_table)
        self.setAccessibleName("Views of the results")
        self.addTab(self.plot, "Plot")
        self.addTab(create_panel(create_column(self._caption_label, self.table_widget, margin=4)), "Table")
        self.setCornerWidget(self.metric_combo)

    def show_tables(self, tables: list[ResultTable]) -> None:
        """Display `tables`, one for each metric. The selected metric stays if the metrics are unchanged."""
        metrics = [table.metric for table in tables]
        if metrics != [table.metric for table in self._tables]:
            self.metric_combo.clear()
            self.metric_combo.addItems(metrics)
            self.metric_combo.setVisible(len(metrics) > 1)
        self._tables = tables
        self._show_current_table()

    def export_plot(self) -> None:
        # A hidden plot has no size until it is shown.
        self.setCurrentWidget(self.plot)
        export_figure(self.plot, self._tables[0].title)

    def _show_current_table(self) -> None:
        table = self._tables[self.metric_combo.currentIndex()]
        self.plot.show_table(table)
        table_widget = self.table_widget
        self._caption_label.setText(table.caption)
        table_widget.setRowCount(len(table.rows))
        table_widget.setColumnCount(len(table.columns))
        header_prefix = f"{table.x_label}\n" if table.x_positions else ""
        table_widget.setHorizontalHeaderLabels([header_prefix + name for name in table.columns])
        table_widget.setVerticalHeaderLabels([row.label for row in table.rows])
        for row_index, row in enumerate(table.rows):
            for column_index, text in enumerate(table.format_cells(row)):
                item = table_widget.item(row_index, column_index)
                if not item:
                    item = QTableWidgetItem()
                    table_widget.setItem(row_index, column_index, item)
                    item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
                item.setText(text)
