"""A table as Markdown, HTML or LaTeX."""

import html
import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import cache
from itertools import groupby

from .sheet import FIGURE_SPACE, SYMBOLS, Sheet, SheetColumn

_LONG = 40  # rows that fill a page, and characters that fill a column
_RAGGED = r"\rightskip=0pt plus 1fil\relax "  # as \raggedright, which would break a row's end
UNICODE_FONT = r"\setmainfont{Charis SIL}"
_PLAIN_LATEX = (
    "¡¢£¤¥¦§¨©ª¬®¯°±²³µ¶·¹º¼½¾¿ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõö÷øùúûüýÿ"
    "ĀāĂăĆćĈĉĊċČčĎďĒēĔĕĖėĚěĜĝĞğĠġĢģĤĥĨĩĪīĬĭİıĲĳĴĵĶķĹĺĻļĽľŁłŃńŅņŇňŌōŎŏŐőŒœŔŕŖŗŘřŚśŜŝŞşŠšŢţŤťŨũ"
    "ŪūŬŭŮůŰűŴŵŶŷŸŹźŻżŽžƒǄǅǆǇǈǉǊǋǌǍǎǏǐǑǒǓǔǢǣǦǧǨǩǰǴǵȘșȚțȲȳȷḂḃḍḞḟḠḡḥḰḱḷṃṅṇṛṣṭẎẏẐẑẞỲỳ"
    "\u2010\u2011\u2012\u2013\u2018\u2019—―‖“”"
    "†‡•…‰€™"
)
"""What pdflatex sets with no package."""
_T1_LATEX = "«»ÐÞðþĄąĐđĘęĮįŊŋŲųǪǫ„\u201a\u2039\u203a"
"""And what it also sets in the T1 encoding."""
_STYLE = """\
table { border-collapse: collapse; font-family: "Times New Roman", Times, serif }
caption { text-align: left; font-weight: bold; padding-bottom: 0.5em }
th, td { padding: 0.15em 0.6em; font-weight: normal; text-align: left }
thead, tbody { border-top: 1px solid; border-bottom: 1px solid }
th[colspan] { text-align: center }
th[colspan] div { border-bottom: 1px solid }
.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }
tfoot td { font-size: 90%; max-width: 0 }"""


def spans(sheet: Sheet) -> Iterator[tuple[str, int, int]]:
    """Each run of columns under one spanner: its text, its first column and how many it has."""
    if not any(column.spanner for column in sheet.columns):
        return
    start = 0
    for text, run in groupby(column.spanner for column in sheet.columns):
        count = len(list(run))
        yield text, start, count
        start += count


def with_minus(column: SheetColumn) -> list[str]:
    """The cells, with the typographer's sign on negative numbers."""
    if not column.is_numeric:
        return list(column.cells)
    return [cell.replace("-", "\N{MINUS SIGN}") for cell in column.cells]


def width_in_digits(shortfall: str) -> float:
    """A point is half as wide as a digit."""
    return len(shortfall) - shortfall.count(".") / 2


def _heading(column: SheetColumn, escape: Callable[[str], str], italic: str) -> str:
    text = escape(column.heading)
    return italic.replace("TEXT", text) if column.heading in SYMBOLS else text


def _in_markdown(text: str) -> str:
    """An underscore inside a word is no markup, and is left readable."""
    marks = r"[\\`*\[\]|~$^#]|(?<![^\W_])_|_(?![^\W_])"
    return html.escape(re.sub(marks, r"\\\g<0>", text), quote=False)


def markdown(sheet: Sheet) -> bytes:
    from tabulate import tabulate

    headings, columns = [], []
    for column in sheet.columns:
        above = f"{_in_markdown(column.spanner)}: " if column.spanner else ""
        headings.append(above + _heading(column, _in_markdown, "*TEXT*"))
        columns.append([c if column.is_numeric else _in_markdown(c) for c in column.cells])
    for row in sheet.titles:
        columns[0][row] = f"*{columns[0][row]}*"
    sides = ["right" if column.is_numeric else "left" for column in sheet.columns]
    rows = list(zip(*columns, strict=True))
    parts = [tabulate(rows, headings, "pipe", disable_numparse=True, colalign=sides)]
    if sheet.caption:
        parts.insert(0, f"**{_in_markdown(sheet.caption)}**")
    if sheet.notes:
        parts.append(f"*Note.* {_in_markdown(' '.join(sheet.notes))}")
    return ("\n\n".join(parts) + "\n").encode()


def _html_cells(column: SheetColumn, titles: set[int]) -> Iterator[str]:
    for row, (cell, short) in enumerate(zip(with_minus(column), column.shortfalls, strict=True)):
        text = html.escape(cell)
        if not column.is_numeric:
            yield f"<td><i>{text}</i></td>" if row in titles else f"<td>{text}</td>"
            continue
        padding = f' style="padding-right: calc(0.6em + {width_in_digits(short):g}ch)"'
        yield f'<td class="number"{padding if short else ""}>{text}</td>'


def web_page(sheet: Sheet) -> bytes:
    above = "".join(
        f'<th colspan="{count}">{f"<div>{html.escape(text)}</div>" if text else ""}</th>'
        for text, _, count in spans(sheet)
    )
    headings = "".join(
        ('<th class="number">' if column.is_numeric else "<th>")
        + f"{_heading(column, html.escape, '<i>TEXT</i>')}</th>"
        for column in sheet.columns
    )
    rows = zip(*(_html_cells(c, set(sheet.titles)) for c in sheet.columns), strict=True)
    notes = f"<i>Note.</i> {html.escape(' '.join(sheet.notes))}"
    foot = f'<tfoot><tr><td colspan="{len(sheet.columns)}">{notes}</td></tr></tfoot>'
    lines = [
        '<!DOCTYPE html>\n<meta charset="utf-8">',
        f"<title>{html.escape(sheet.caption or 'Table')}</title>",
        f"<style>\n{_STYLE}\n</style>\n<table>",
        f"<caption>{html.escape(sheet.caption)}</caption>" if sheet.caption else "",
        "<thead>",
        *(f"<tr>{row}</tr>" for row in (above, headings) if row),
        "</thead>\n<tbody>",
        *(f"<tr>{''.join(row)}</tr>" for row in rows),
        "</tbody>",
        foot if sheet.notes else "",
        "</table>\n",
    ]
    return "\n".join(filter(None, lines)).encode()


@cache
def _latex_characters() -> dict[int, str]:
    """LaTeX's own marks, Greek and signs. It reads accented letters as they are."""
    from pylatexenc.latexencode import get_builtin_uni2latex_dict

    known = {
        code: f"{{{macro}}}"
        for code, macro in get_builtin_uni2latex_dict().items()
        if code < 128 or (macro.startswith(r"\ensuremath") and code < 0x2266)
    }
    others = {
        **{mark: f"{{{mark}}}" for mark in "[]*`"},  # which a line break or a ligature would take
        "-": "-{}",
        "²": "$^2$",
        "~": r"$\sim$",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "\N{MINUS SIGN}": "$-$",
        FIGURE_SPACE: r"\hphantom{0}",
    }
    return known | str.maketrans(others)


def _in_latex(text: str) -> str:
    return unicodedata.normalize("NFC", text).translate(_latex_characters())


def beyond_pdflatex(sheet: Sheet) -> str:
    """The characters of a table that pdflatex has no glyph for, such as those of the IPA."""
    return "".join(c for c in _raw_characters(sheet) if c not in _PLAIN_LATEX + _T1_LATEX)


def _raw_characters(sheet: Sheet) -> list[str]:
    texts = [sheet.caption, *sheet.notes]
    texts += [text for c in sheet.columns for text in (c.heading, c.spanner, *c.cells)]
    return sorted({c for c in _in_latex("".join(texts)) if not c.isascii()})


def _preamble(sheet: Sheet, packages: str) -> str:
    """A comment that says all that the document must load."""
    if beyond_pdflatex(sheet):
        return rf"% Needs \usepackage{{{packages},fontspec}} {UNICODE_FONT} and LuaLaTeX or XeLaTeX"
    encoding = r" \usepackage[T1]{fontenc}" if set(_raw_characters(sheet)) & set(_T1_LATEX) else ""
    return rf"% Needs \usepackage{{{packages}}}{encoding}"


def latex(sheet: Sheet) -> bytes:
    """A float for `\\input`, or a longtable if it would not fit on a page."""
    columns, sides = [], ""
    for column in sheet.columns:
        pairs = zip(with_minus(column), column.shortfalls, strict=True)
        cells = [_in_latex(c) + (rf"\hphantom{{{s}}}" if s else "") for c, s in pairs]
        is_long = max(map(len, column.cells)) > _LONG and not column.is_numeric
        columns.append([_RAGGED + cell for cell in cells] if is_long else cells)
        sides += "r" if column.is_numeric else r"p{0.36\linewidth}" if is_long else "l"
    for row in sheet.titles:
        columns[0][row] = rf"\addlinespace \emph{{{columns[0][row]}}}"

    head = [r"\toprule"]
    if found := list(spans(sheet)):
        above = (rf"\multicolumn{{{n}}}{{c}}{{{_in_latex(text)}}}" for text, _, n in found)
        rules = (rf"\cmidrule(lr){{{at + 1}-{at + n}}}" for text, at, n in found if text)
        head += [" & ".join(above) + r" \\", " ".join(rules)]
    headings = (_heading(column, _in_latex, "$TEXT$") for column in sheet.columns)
    head += [" & ".join(headings) + r" \\", r"\midrule"]
    body = [*(" & ".join(row) + r" \\" for row in zip(*columns, strict=True)), r"\bottomrule"]
    caption = [rf"\caption{{{_in_latex(sheet.caption)}}}"] if sheet.caption else []
    text = rf"\footnotesize\emph{{Note.}} {_in_latex(' '.join(sheet.notes))}"
    note = rf"\par\smallskip\noindent\parbox{{\linewidth}}{{{text}}}"
    notes = [note] if sheet.notes else []

    if len(sheet) > _LONG:
        packages = "booktabs,longtable"
        top = [rf"\begin{{longtable}}{{{sides}}}", *(rf"{line} \\" for line in caption)]
        lines = [*top, *head, r"\endhead", *body, r"\end{longtable}", *notes]
    else:
        packages = "booktabs,graphicx"
        shrunk = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"
        table = [rf"{shrunk}{{\begin{{tabular}}{{{sides}}}", *head, *body, r"\end{tabular}}"]
        style = r"\centering\small\setlength{\tabcolsep}{4pt}"
        lines = [r"\begin{table}[htbp]", style, *caption, *table, *notes, r"\end{table}"]
    if beyond_pdflatex(sheet):  # a glyph that the font lacks is then an error, and not a gap
        lines = [r"\begingroup\tracinglostchars=3", *lines, r"\endgroup"]
    return "\n".join([_preamble(sheet, packages), *lines, ""]).encode()
