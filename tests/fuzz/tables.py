"""CSV and XLSX tables, the numbers and dates in their cells, and data sets."""

import io
import math
import tempfile
import zipfile
from datetime import date, datetime
from functools import cache
from pathlib import Path

from openpyxl.utils.datetime import WINDOWS_EPOCH

from cerebrum.documents.tables.dates import DATE_ORDERS, date_readings
from cerebrum.documents.tables.grid import ReadOptions
from cerebrum.documents.tables.numbers import number_readings
from cerebrum.documents.tables.reader import read_table
from cerebrum.documents.tables.writer import table_bytes
from cerebrum.errors import InputError
from cerebrum.experiments.datasets import read_dataset
from cerebrum.payloads.experiments import DataRow
from tests.fuzz.harness import JSON_WORDS, ODD_CHARACTERS, Harness, rejected, text_of
from tests.support.office_files import xlsx, zipped

_SHEET = "xl/worksheets/sheet1.xml"
_TYPED = ReadOptions(types={"n": "number", "day": "date"})
_INPUTS = {"properties": {"n": {"type": "integer"}, "tags": {"type": "array"}}}
_CSV_WORDS = [*',;\t|"', "\r\n", "sep=;\n", "Total", '="', "'=", "\ufeff", *ODD_CHARACTERS]


def csv_file(data):
    return _table("a.csv", data)


def xlsx_file(data):
    """The input is a sheet's XML, since a changed byte of an archive only fails its checksum."""
    return _table("a.xlsx", zipped(_workbook() | {_SHEET: data}))


def _table(name, content):
    try:
        rows = read_table(name, content, ReadOptions())
        assert all(row.keys() == rows[0].keys() for row in rows)
        assert all(isinstance(cell, str) for row in rows for cell in row.values())
        typed = read_table(name, content, _TYPED)
    except InputError as error:
        return rejected(error)
    assert all(math.isfinite(cell) for row in typed for cell in row.values() if type(cell) is float)
    return True


def written_cell(data):
    """Any text comes back from a file that was written with it."""
    rows = [{"id": "a", "text": text_of(data)}, {"id": "b", "text": "line\nbreak"}]
    options = ReadOptions(header_row=1, keep_total=True, trim=False)
    for name in ("a.csv", "a.tsv", "a.xlsx"):
        assert read_table(name, table_bytes(name, rows), options) == rows, name
    return bool(data)


def number(data):
    readings = number_readings(text_of(data))
    for value in readings.values():
        assert math.isfinite(value)
        if abs(value) < 10**12 and round(value, 2) == value:
            english = f"{value:,.2f}"
            german = english.translate(str.maketrans(",.", ".,"))
            assert number_readings(f"${english}") == {".": value}
            assert number_readings(f"{german} EUR") == {",": value}
    return bool(readings)


def day(data):
    found = False
    for stated in (None, "ymd"):
        for iso in date_readings(text_of(data), WINDOWS_EPOCH, stated).values():
            found = bool(datetime.fromisoformat(iso))
            assert date_readings(iso, WINDOWS_EPOCH, None) == dict.fromkeys(DATE_ORDERS, iso)
    return found


def dataset(data):
    path = Path(_folder().name, "rows")
    path.write_bytes(data)
    try:
        rows = read_dataset(path, _INPUTS)
    except InputError as error:
        return rejected(error)
    assert rows
    for row in rows:
        assert DataRow.model_validate_json(row.model_dump_json()) == row
        assert isinstance(row.inputs.get("n", 0), int | float)
    return True


@cache
def _workbook():
    rows = [["Title"], ["n", "day"], [0.5, date(2026, 3, 1)]]
    content = xlsx(rows, {"A3": "0.0%"}, ["A1:B1"])
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@cache
def _folder():
    return tempfile.TemporaryDirectory()


HARNESSES = {
    "csv": Harness(
        csv_file,
        [
            'Report\n\nname;n;day\n"a;\nb";1.200,50;31.01.2026\nc;2;1 Feb 2026\nTotal;1.202,50;\n',
            "n,day\r\n(5),2026-01-31\r\n".encode("utf-16"),
        ],
        _CSV_WORDS,
    ),
    "xlsx": Harness(
        xlsx_file,
        [_workbook()[_SHEET]],
        [
            ' t="b"',
            ' t="e"',
            ' t="d"',
            ' t="str"',
            "<f>A1</f>",
            "XFD",
            "1048576",
            "1e308",
            "_x000D_",
        ],
    ),
    "written_cells": Harness(
        written_cell,
        ["=1+1", ' "a", b\t', "café"],
        ["_x000D_", "_x0041", "<r>", "</r>", *_CSV_WORDS],
    ),
    "numbers": Harness(
        number,
        ["($1,234.50)", "1'000.-", "12,34,567", "1 200,5 kr", "-1.5e3%"],
        ["EUR", "€", "e99", *ODD_CHARACTERS],
    ),
    "dates": Harness(
        day,
        ["Tue, 3rd of March 2026 at 9:05 pm", "01/02/26", "45000.5", "2026-03-01T09:00:00.5+01:00"],
        ["UTC", "Z", "24:00", "0001", "9999", "März", "年", *ODD_CHARACTERS],
    ),
    "datasets": Harness(
        dataset,
        [
            '{"prompt": "2 + 2?", "expected": 4}\n{"inputs": {"n": 1}, "id": "b"}\n',
            'Prompt,n,inputs.tags,expected.total\nHi,3,"[1]",4\n',
        ],
        [*DataRow.model_fields, "inputs.", "expected.", *JSON_WORDS, *_CSV_WORDS],
    ),
}
