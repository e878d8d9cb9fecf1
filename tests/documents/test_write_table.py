import csv
import io
import zipfile

import openpyxl
import pytest

from cerebrum.documents.tables.grid import ReadOptions
from cerebrum.documents.tables.reader import read_table
from cerebrum.documents.tables.writer import table_bytes
from cerebrum.errors import InputError

FORMULAS = ["=cmd()", "+1", "-x", "@a", "\tx", "\rx", " =1", '="007"', "{=1}"]
TEXTS = [
    *FORMULAS,
    *("007", "'=x", "'tis", "a;=b", "a|b", 'say "hi", ok', "a\r\nb\nc", "Zoë 😀", "a\x01\x0bb"),
    *("_x000D_", "<r>x</r>", "<b>&", "https://example.com", "12345678901234567890", "sep=;"),
    *("_x0041_x0042_", "_x005F_x0041_", "_x0041\x01", "_x0041\uffff", "a_x1024"),
]


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.xlsx"])
def test_what_was_written_reads_back_the_same(name):
    tables = (
        [{"=head": text, "n": "x"} for text in TEXTS],
        [{"only": text} for text in TEXTS],
        [dict.fromkeys(TEXTS, "x")],
        [],
    )
    for rows in tables:
        assert read_table(name, table_bytes(name, rows), ReadOptions()) == rows


def test_a_csv_file_holds_no_formula():
    content = table_bytes("t.csv", [{text: text} for text in FORMULAS[:-1]])
    cells = [cell for row in csv.reader(io.StringIO(content.decode(), newline="")) for cell in row]
    assert {cell[:1] for cell in cells} == {"'", ""}
    rows = [{"a": -1.5, "b": {"k": [1]}}, {"c": True, "a": None}]
    assert table_bytes("t.csv", rows, ["c"]) == b'c,a,b\n,-1.5,"{""k"": [1]}"\nTRUE,,\n'
    assert table_bytes("t.csv", [], ["é"]) == "é\n".encode("utf-8-sig")


def test_a_workbook_keeps_each_type_and_holds_no_time():
    values = [*FORMULAS[:4], "{=1}", "007", -5, 2.5, True, 10**17 + 1]
    rows = [{"=v": value} for value in values]
    content = table_bytes("t.xlsx", rows)
    book = openpyxl.load_workbook(io.BytesIO(content))
    assert [cell.value for cell in book.active["A"]] == ["=v", *values[:-1], str(values[-1])]
    assert "".join(cell.data_type for cell in book.active["A"]) == "sssssssnnbs"
    assert content == table_bytes("t.xlsx", rows)
    assert book.properties.modified.year == 2000
    assert {m.date_time[0] for m in zipfile.ZipFile(io.BytesIO(content)).infolist()} == {1980}


def test_what_cannot_be_written_is_refused():
    with pytest.raises(InputError, match="row 2, column 'a': 32,768 characters"):
        table_bytes("t.xlsx", [{"a": "x" * 32_768}])
    with pytest.raises(InputError, match=r"does not end in \.csv"):
        table_bytes("t.xls", [])
    long = [{"a": "x" * 200_000}]
    assert read_table("t.csv", table_bytes("t.csv", long), ReadOptions()) == long
