"""Tables of text in HTML, Markdown and LaTeX. The first row and column are headings."""

import re
from html import escape

from surefit.results.text import printable

_LATEX = {char: "\\" + char for char in "&%$#_{}"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


def html_text(text: str) -> str:
    """Escape a user's text."""
    return escape(printable(text))


def html_table(rows: list[list[str]]) -> str:
    """Write an HTML table."""
    head, *body = [[html_text(cell) for cell in row] for row in rows]
    lines = [
        f'<tr><th scope="row" style="text-align:left">{first}</th>'
        + "".join(f"<td>{cell}</td>" for cell in rest)
        + "</tr>\n"
        for first, *rest in body
    ]
    top = "".join(f'<th scope="col">{cell}</th>' for cell in head)
    return f"<table>\n<thead><tr>{top}</tr></thead>\n<tbody>\n{''.join(lines)}</tbody>\n</table>"


def markdown_table(rows: list[list[str]]) -> str:
    """Write a pipe table."""

    def line(row: list[str]) -> str:
        cells = (
            re.sub(r"([\\`*_\[\]|~$])", r"\\\1", escape(printable(x), quote=False)) for x in row
        )
        return f"| {' | '.join(cells)} |\n"

    return (
        line(rows[0])
        + "| :--"
        + " | --:" * (len(rows[0]) - 1)
        + " |\n"
        + "".join(map(line, rows[1:]))
    )


def latex_table(rows: list[list[str]]) -> str:
    """Write a tabular with booktabs rules."""

    def line(row: list[str]) -> str:
        name, *numbers = ("".join(_LATEX.get(char, char) for char in printable(x)) for x in row)
        return (
            " & ".join([name, *(re.sub(r"(?<!e)-(?=[\dI])", "$-$", x) for x in numbers)])
            + " \\\\\n"
        )

    start = "\\begin{tabular}{l" + "r" * (len(rows[0]) - 1) + "}\n\\toprule\n"
    body = "".join(map(line, rows[1:]))
    return f"{start}{line(rows[0])}\\midrule\n{body}\\bottomrule\n\\end{{tabular}}\n"
