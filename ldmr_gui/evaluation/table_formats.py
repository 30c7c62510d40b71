"""Tables as LaTeX (booktabs) and as Markdown. All text is escaped."""

import re
import unicodedata
from collections.abc import Sequence

from ldmr_gui.evaluation.tables import TextTable
from ldmr_gui.utils.provenance import PROVENANCE_KEY, Provenance
from ldmr_gui.utils.text import sanitize_xml_text

# Only commands that LaTeX's default font encoding has, since the preamble is the user's.
_LATEX_BY_CHARACTER = {
    **{character: "\\" + character for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # these would be arguments of the previous row's \\
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\texttt{\char18}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "\N{MINUS SIGN}": "$-$",
    "\N{EN DASH}": r"\textendash{}",
    "\N{EM DASH}": r"\textemdash{}",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'{}",
    "…": r"\dots{}",
    "\N{LATIN SMALL LETTER DOTLESS I}": r"\i{}",
    **{
        character: f"\\{command}{{}}"
        for character, command in zip("ßøØłŁæÆœŒ", ["ss", "o", "O", "l", "L", "ae", "AE", "oe", "OE"], strict=True)
    },
}
_LATEX_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327", "`'^~=u.\"rHvdc", strict=True)
)
_UNICODE_COMMAND = r"\ldmrchar"
_UNICODE_DEFINITION = r"""% \ldmrchar prints a character with LuaLaTeX or XeLaTeX if the font has it, and otherwise its code point.
\providecommand{\ldmrchar}[1]{\ifdefined\Umathcode\iffontchar\font\string"#1 \char\string"#1 \else[U+#1]\fi\else[U+#1]\fi}"""  # noqa: E501
_MAX_NORMAL_SIZE_WIDTH = 60  # characters in a row
_MAX_FOOTNOTE_SIZE_WIDTH = 80


def escape_latex(text: str) -> str:
    """Return ASCII LaTeX that typesets `text` with any engine. Non-Latin characters need `_UNICODE_DEFINITION`."""
    text = re.sub(r"^-(?=\d)", "\N{MINUS SIGN}", " ".join(unicodedata.normalize("NFC", text).split()))
    return re.sub(r"([-',])(?=\1)", r"\1{}", "".join(map(_escape_latex_character, text)))  # prevents ligatures


def _escape_latex_character(character: str) -> str:
    if character in _LATEX_BY_CHARACTER:
        return _LATEX_BY_CHARACTER[character]
    if " " <= character <= "~":
        return character
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in _LATEX_ACCENTS:
        accent = _LATEX_ACCENTS[accents[0]]
        return f"\\{accent}{{{r'\i' if letter == 'i' and accent not in 'dc' else letter}}}"
    return f"\\protect{_UNICODE_COMMAND}{{{ord(sanitize_xml_text(character)):04X}}}"


def format_latex(tables: Sequence[TextTable], provenance: Provenance) -> str:
    """Return a `table` environment for each of `tables`, to be included in a document that loads booktabs."""
    body = "\n\n".join(map(_format_latex_table, tables))
    header_lines = [f"% {PROVENANCE_KEY}: {provenance.to_json()}", r"% Requires \usepackage{booktabs}."]
    if _UNICODE_COMMAND in body:
        header_lines.append(_UNICODE_DEFINITION)
    return "\n".join([*header_lines, body, ""])


def _format_latex_table(table: TextTable) -> str:
    def format_row(cells: Sequence[str]) -> str:
        return "    " + " & ".join(map(escape_latex, cells)) + r" \\"

    width = sum(table.column_widths) + len(table.header)
    font_size = r"\footnotesize" if width <= _MAX_FOOTNOTE_SIZE_WIDTH else r"\scriptsize"
    last_column = len(table.header)
    group_lines = [
        rf"    & \multicolumn{{{last_column - 1}}}{{c}}{{{escape_latex(table.column_group)}}} \\",
        rf"    \cmidrule(l){{2-{last_column}}}",
    ]
    lines = [
        r"\begin{table}[htbp]",
        r"  \centering",
        rf"  \caption{{{escape_latex(table.caption)}.}}",
        *([rf"  {font_size}\setlength{{\tabcolsep}}{{3pt}}"] if width > _MAX_NORMAL_SIZE_WIDTH else []),
        rf"  \begin{{tabular}}{{l{'r' * (last_column - 1)}}}",
        r"    \toprule",
        *(group_lines if table.column_group else []),
        format_row(["", *table.header[1:]] if table.column_group else table.header),
        r"    \midrule",
        *map(format_row, table.rows),
        r"    \bottomrule",
        r"  \end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines)


def escape_markdown(text: str) -> str:
    """Return `text` on one line, with the punctuation escaped that Markdown interprets inside a line."""
    return re.sub(r"[\\`*_\[\]<>|&~$!#]", r"\\\g<0>", sanitize_xml_text(" ".join(text.split())))


def format_markdown(tables: Sequence[TextTable], provenance: Provenance) -> str:
    """Return a caption and a pipe table for each of `tables`."""
    blocks = [*map(_format_markdown_table, tables), f"<!-- {PROVENANCE_KEY}: {provenance.to_json()} -->"]
    return "\n\n".join(blocks) + "\n"


def _format_markdown_table(table: TextTable) -> str:
    header, *rows = (f"| {' | '.join(map(escape_markdown, row))} |" for row in [table.header, *table.rows])
    separator = "|:--|" + "--:|" * (len(table.header) - 1)
    return "\n".join([f"**Table.** {escape_markdown(table.caption)}.", "", header, separator, *rows])
