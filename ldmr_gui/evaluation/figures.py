"""Rendering of result tables as publication figures. It needs no GUI; importing matplotlib is slow."""

import io
from collections.abc import Sequence
from math import ceil
from textwrap import wrap
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.backend_pdf import FigureCanvasPdf
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from ldmr_gui.classifiers.presentation import get_method_color
from ldmr_gui.classifiers.registry import CLASSIFIERS
from ldmr_gui.evaluation.tables import ResultTable
from ldmr_gui.utils.provenance import Provenance
from ldmr_gui.utils.text import sanitize_xml_text

_CANVAS_CLASSES = {".png": FigureCanvasAgg, ".svg": FigureCanvasSVG, ".pdf": FigureCanvasPdf}
_PANEL_SIZE_INCHES = 7.2, 4.2
_TITLE_WIDTH = 90  # characters
_ROC_TICKS = (0, 1, 2, 5, 10, 20, 50, 100)
_MARKERS = "os^Dvp*"
_LINE_STYLES = ("-", "--", ":")
_HATCHES = ("", "////", "....")
_COLOR_COUNT = 10  # length of the style's color cycle; further series differ by line style or hatch
_STYLE = {
    "text.parse_math": False,
    "pdf.fonttype": 42,  # TrueType; journals reject the default, Type 3
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "legend.frameon": False,
}


def render_figure(tables: Sequence[ResultTable], suffix: str, provenance: Provenance) -> bytes:
    """Return the content of a figure file with one panel per table. `suffix` is ".png", ".svg" or ".pdf"."""
    column_count = 1 if len(tables) == 1 else 2
    row_count = ceil(len(tables) / column_count)
    buffer = io.BytesIO()
    with style.context(["default", "tableau-colorblind10", _STYLE]):
        figure = Figure((column_count * _PANEL_SIZE_INCHES[0], row_count * _PANEL_SIZE_INCHES[1]), layout="constrained")
        for panel_number, table in enumerate(tables, 1):
            _plot_table(figure.add_subplot(row_count, column_count, panel_number), table)
        metadata = {"Subject" if suffix.lower() == ".pdf" else "Description": provenance.to_json()}
        canvas = _CANVAS_CLASSES[suffix.lower()](figure)
        canvas.print_figure(buffer, format=suffix[1:].lower(), dpi=200, metadata=metadata)
    return buffer.getvalue()


def _format_minor_tick(value: float, _position: float | None) -> str:
    """Label the minor ticks of a logarithmic axis whose leading digit is 2 or 5."""
    return f"{value:g}" if f"{value:e}"[0] in "25" else ""


def _plot_table(axes: Axes, table: ResultTable) -> None:
    """Plot each row of `table` as its step curve, as a line, or as bars if the table has no `x_positions`."""
    for row_index, row in enumerate(table.rows):
        x, means, deviations = table.compute_plot_data(row)
        plot_options: dict[str, Any] = {
            "yerr": deviations if deviations.any() else None,
            "label": sanitize_xml_text(row.label),
            "capsize": 2,
            "color": get_method_color(row.name) if row.name in CLASSIFIERS else f"C{row_index}",
        }
        if row.step_curve is not None:
            line_style = _LINE_STYLES[row_index % 3]  # ROC curves often coincide
            axes.step(
                *row.step_curve,
                where="post",
                label=plot_options["label"],
                color=plot_options["color"],
                linestyle=line_style,
            )
        elif table.x_positions is None:
            axes.bar(
                x,
                means,
                table.bar_width,
                hatch=_HATCHES[row_index // _COLOR_COUNT % 3],
                **plot_options,
            )
        else:
            plot_options |= {
                "marker": _MARKERS[row_index % len(_MARKERS)],
                "linestyle": _LINE_STYLES[row_index // _COLOR_COUNT % 3],
            }
            axes.errorbar(x, means, markersize=4, **plot_options)
    if table.rows[0].step_curve is None:
        axes.set_xticks(np.array(table.tick_positions), [sanitize_xml_text(column) for column in table.columns])
    else:
        axes.set_xscale("symlog", linthresh=1, linscale=0.3)
        axes.set_xticks(_ROC_TICKS, list(map(str, _ROC_TICKS)))
        axes.set_xlim(0, 100)
    axes.set(xlabel=table.x_label, ylabel=table.metric)
    title_lines = [line for text in (table.title, table.subtitle, table.note) for line in wrap(text, _TITLE_WIDTH)]
    axes.set_title("\n".join(map(sanitize_xml_text, title_lines)), loc="left", fontsize=9)
    if table.is_logarithmic:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(_format_minor_tick)
    elif table.is_percentage:
        axes.set_ylim(0, 102)
    axes.grid(axis="y", alpha=0.3)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=7 if len(table.rows) > 16 else 8)
