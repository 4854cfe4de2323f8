"""A table as a Word document, with three rules and no grid, as journals ask."""

import io
from collections.abc import Sequence
from typing import Any

from docx import Document
from docx.enum.section import WD_ORIENT
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Inches, Pt

from regressax.errors import RegressaxError

from .sheet import SYMBOLS, Sheet, SheetColumn
from .text import spans, width_in_digits, with_minus

_MOST_COLUMNS = 63  # Word's own limit
_SIZE = 10
_DIGIT = _SIZE / 2  # points, in Times
_MARGINS = 12  # points, of a cell
_WIDEST_TEXT = 40


def word(sheet: Sheet) -> bytes:
    if len(sheet.columns) > _MOST_COLUMNS:
        raise RegressaxError(f"A table in Word has at most {_MOST_COLUMNS} columns. Choose fewer.")
    document = Document()
    document.core_properties.author = document.core_properties.comments = ""
    normal: Any = document.styles["Normal"]
    normal.font.name, normal.font.size = "Times New Roman", Pt(_SIZE)
    normal.paragraph_format.space_before = normal.paragraph_format.space_after = Pt(2)
    normal.paragraph_format.line_spacing = 1
    if sheet.caption:
        caption = document.add_paragraph()
        caption.add_run(sheet.caption).bold = True
        caption.paragraph_format.keep_with_next = True

    table = document.add_table(0, len(sheet.columns))
    table.autofit = False
    widths = _fit_to_page(document.sections[0], sheet.columns)
    for column, width in zip(table.columns, widths, strict=True):
        column.width = Pt(width)
    _add_head(table, sheet)
    columns = [zip(with_minus(c), c.shortfalls, strict=True) for c in sheet.columns]
    for row, texts in enumerate(zip(*columns, strict=True)):
        cells = table.add_row().cells
        for cell, column, (text, short) in zip(cells, sheet.columns, texts, strict=True):
            paragraph = _write(cell, text, column.is_numeric, italic=row in sheet.titles)
            if short:
                paragraph.paragraph_format.right_indent = Pt(_DIGIT * width_in_digits(short))
    _rule(table.rows[-1].cells, "bottom")

    if sheet.notes:
        note = document.add_paragraph()
        note.add_run("Note. ").italic = True
        note.add_run(" ".join(sheet.notes))
    document.save(file := io.BytesIO())
    return file.getvalue()


def _fit_to_page(page: Any, columns: Sequence[SheetColumn]) -> list[float]:
    """Each column's width in points. Text wraps to fit, and a wide table turns the page."""
    widths = []
    for column in columns:
        pairs = zip(column.cells, column.shortfalls, strict=True)
        longest = max(len(cell) + len(short) for cell, short in pairs)
        characters = max(
            [min(longest, _WIDEST_TEXT), *(len(w) + 1 for w in column.heading.split())]
        )
        widths.append(_DIGIT * characters + _MARGINS)
    page.left_margin = page.right_margin = Inches(1)
    numbers = sum(w for w, column in zip(widths, columns, strict=True) if column.is_numeric)
    text = sum(widths) - numbers
    if numbers + 0.6 * text > page.page_width.pt - Inches(2).pt:
        page.orientation = WD_ORIENT.LANDSCAPE
        page.page_width, page.page_height = page.page_height, page.page_width
    room = page.page_width.pt - Inches(2).pt - numbers
    share = min(1, max(0.5, room / text)) if text else 1
    return [w if c.is_numeric else w * share for w, c in zip(widths, columns, strict=True)]


def _add_head(table: Any, sheet: Sheet) -> None:
    if found := list(spans(sheet)):
        cells = table.add_row().cells
        for text, start, count in found:
            merged = cells[start].merge(cells[start + count - 1])
            _write(merged, text).alignment = WD_ALIGN_PARAGRAPH.CENTER
    cells = table.add_row().cells
    for cell, column in zip(cells, sheet.columns, strict=True):
        _write(cell, column.heading, column.is_numeric, italic=column.heading in SYMBOLS)
    _rule(table.rows[0].cells, "top")
    _rule(cells, "bottom")
    for row in table.rows:  # which then repeats on every page
        row._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))


def _write(cell: Any, text: str, right: bool = False, italic: bool = False) -> Any:
    paragraph = cell.paragraphs[0]
    paragraph.add_run(text).italic = italic or None
    if right:
        paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT
    return paragraph


def _rule(cells: Sequence[Any], side: str) -> None:
    """python-docx has no call for borders."""
    for element in dict.fromkeys(cell._tc for cell in cells):
        properties = element.get_or_add_tcPr()
        if (borders := properties.find(qn("w:tcBorders"))) is None:
            properties.append(borders := OxmlElement("w:tcBorders"))
        borders.append(OxmlElement(f"w:{side}", {qn("w:val"): "single", qn("w:sz"): "6"}))
