"""Tables as Markdown, LaTeX and terminal text. Users' words stay words in each."""

import re

from rich import box
from rich.table import Table as RichTable
from rich.text import Text

from rfgabor.reports.tables import Table

PICKED = "The setting in bold is the best on validation."
_VERDICT_STYLES = {"better": "green", "worse": "red"}
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "[": "{[}", "*": "{*}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$", "†": r"\dag{}", "–": "--"}
)


def one_line(text: str) -> str:
    """Without line breaks, or the control characters that steer a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", one_line(text))


def _latex_text(text: str) -> str:
    return re.sub(r"(^| )-(?=\d)", r"\1$-$", one_line(text).translate(_LATEX))


def _caption(table: Table) -> str:
    return table.caption if table.best is None else f"{table.caption} {PICKED}"


def markdown(table: Table) -> str:
    rule = [":--" if index in table.text else "--:" for index in range(len(table.header))]
    rows = [[markdown_text(cell) for cell in row] for row in table.rows]
    if table.best is not None:
        rows[table.best][0] = f"**{rows[table.best][0]}**"
    lines = ["| " + " | ".join(row) + " |" for row in (map(markdown_text, table.header), rule, *rows)]
    return "\n".join([f"### {table.title}", "", *lines, "", markdown_text(_caption(table)), ""])


def latex(table: Table, subject: str) -> str:
    """Needs the booktabs package."""
    columns = "".join("l" if index in table.text else "r" for index in range(len(table.header)))
    rows = [[_latex_text(cell) for cell in row] for row in table.rows]
    if table.best is not None:
        rows[table.best][0] = rf"\textbf{{{rows[table.best][0]}}}"
    header, *body = (" & ".join(row) + r" \\" for row in (map(_latex_text, table.header), *rows))
    caption = _latex_text(f"{table.title} ({subject}). {_caption(table)}")
    top = [r"\begin{table}", r"\centering\small", rf"\caption{{{caption}}}", rf"\begin{{tabular}}{{{columns}}}"]
    return "\n".join(
        [*top, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", "\\end{table}\n"]
    )


def terminal(table: Table, width: int) -> RichTable:
    """A narrow terminal loses the lesser columns first, and then words wrap. Numbers are never cut."""
    widths = {cells[0]: max(map(len, cells)) + 2 for cells in zip(table.header, *table.rows, strict=True)}
    for name in ("Validation", "Runs", "Against"):
        if sum(widths.values()) > width:
            widths.pop(name, None)
    kept = [index for index, name in enumerate(table.header) if name in widths]
    shown = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    for index in kept:
        name, words = table.header[index], index in table.text
        shown.add_column(Text(name), justify="left" if words else "right", no_wrap=not words, overflow="fold")
    for index, row in enumerate(table.rows):
        cells = [Text(one_line(row[column]), _VERDICT_STYLES.get(row[column], "")) for column in kept]
        if index == table.best:
            cells[0].append(" *")
        shown.add_row(*cells, style="bold" if index == table.best else None)
    return shown
