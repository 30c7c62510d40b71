"""Result tables, which the CLI prints and the GUI and the figures plot."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ldmr_gui.utils.array_types import FloatArray

ACCURACY_METRIC = "Rank-1 accuracy (%)"
TIME_METRIC = "Time per face (ms)"
ITERATIONS_METRIC = "Iterations"


class Statistic(NamedTuple):
    """A metric's mean over the splits, with the paper's value if there is one."""

    mean: float
    standard_deviation: float | None = None
    """The sample standard deviation over the splits. None for a single split."""
    published: float | None = None

    @classmethod
    def from_samples(cls, samples: Sequence[float] | FloatArray, published: float | None = None) -> Statistic:
        """Return the statistic of `samples`, which has one value per split."""
        return cls(float(np.mean(samples)), float(np.std(samples, ddof=1)) if len(samples) > 1 else None, published)

    def __str__(self) -> str:
        deviation_text = "" if self.standard_deviation is None else f" ± {self.standard_deviation:.1f}"
        return f"{self.mean:.1f}{deviation_text}" + ("" if self.published is None else f" ({self.published:.1f})")


class ResultSeries(NamedTuple):
    """One row of a `ResultTable`."""

    name: str
    """The identifier that the CLI prints, such as a `--methods` name."""
    label: str
    values: Sequence[Statistic | None]
    """One per column. None marks a missing result."""
    step_curve: FloatArray | None = None
    """Shape (2, point_count): the x and y of the whole curve that `values` samples. A figure plots it instead."""


@dataclass(frozen=True)
class TextTable:
    """A table of formatted cells, which the terminal, LaTeX and Markdown share."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    column_group: str = ""
    """Set if `header[0]` names the variable of the other columns, so that LaTeX can span it over them."""

    @property
    def column_widths(self) -> list[int]:
        """The length of each column's longest cell."""
        return [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]

    def to_text_table(self) -> TextTable:
        return self


@dataclass(frozen=True)
class ResultTable:
    """The values of one metric, with a row per series and a column per condition."""

    title: str
    x_label: str
    """The name of the variable that differs between columns."""
    metric: str
    columns: Sequence[str]
    rows: Sequence[ResultSeries]
    subtitle: str = ""
    """The sample sizes and the seed."""
    x_positions: Sequence[float] | None = None
    """The x coordinate of each column. None for categorical columns, which are plotted as bars."""
    note: str = ""
    """How the methods' inputs differ."""
    has_figure: bool = True

    @property
    def caption(self) -> str:
        """The title, the metric, the notation of the cells, the subtitle and the note, on one line."""
        values = [value for row in self.rows for value in row.values if value]
        parts = [self.metric if self.metric[:2].isupper() else self.metric[0].lower() + self.metric[1:]]
        if any(value.standard_deviation is not None for value in values):
            parts.append("mean ± standard deviation")
        if any(value.published is not None for value in values):
            parts.append("the paper's in parentheses")
        heading = f"{self.title}: {', '.join(parts)}"
        return "; ".join(filter(None, [heading, self.subtitle, self.note]))

    def to_text_table(self, uses_names: bool = False) -> TextTable:
        """Return the formatted table. Each row starts with its label, or with its name if `uses_names`."""
        rows = [[row.name if uses_names else row.label, *self.format_cells(row)] for row in self.rows]
        return TextTable(self.caption, [self.x_label, *self.columns], rows, self.x_label)

    def format_cells(self, row: ResultSeries) -> list[str]:
        """Return the text of each cell of `row`, with "-" for a missing result."""
        return [str(value) if value else "-" for value in row.values]

    @property
    def is_percentage(self) -> bool:
        return self.metric.endswith("(%)")

    @property
    def is_logarithmic(self) -> bool:
        """Whether the y axis is logarithmic. It is for time curves, since methods differ a hundredfold in time."""
        return self.metric == TIME_METRIC and self.x_positions is not None

    @property
    def tick_positions(self) -> Sequence[float]:
        return self.x_positions or range(len(self.columns))

    @property
    def bar_width(self) -> float:
        return 0.8 / len(self.rows)

    def compute_plot_data(self, row: ResultSeries) -> FloatArray:
        """Return the x coordinates, means and standard deviations of `row`, with shape (3, result_count).

        In a bar chart, the x coordinates are offset so that the bars of different rows are adjacent.
        """
        row_index = next(index for index, series in enumerate(self.rows) if series is row)
        x_offset = 0 if self.x_positions else self.bar_width * (row_index - (len(self.rows) - 1) / 2)
        pairs = zip(self.tick_positions, row.values, strict=True)
        return np.reshape(
            [(x + x_offset, value.mean, value.standard_deviation or 0) for x, value in pairs if value], (-1, 3)
        ).T
