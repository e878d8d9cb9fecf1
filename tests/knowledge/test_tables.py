"""Tables keep their columns in every format, and pages without text are reported."""

import csv
import hashlib
import io

import pytest
from fpdf import FPDF
from PIL import Image

from cerebrum.knowledge.ingest import documents
from cerebrum.knowledge.ingest.chunker import MAX_CHARS
from tests.support.files import write_files

HEADER = ["Part", "Old price", "New price", "Note"]
ROWS = [
    [f"Bolt M{n}", f"{n}.50" * (n % 3 > 0), f"{n + 1}.75", "sold by the box" * (n % 4 == 0)]
    for n in range(1, 91)
]
ALL = [HEADER, *ROWS]


def line(row):
    return f"| {' | '.join(row)} |"


def padded(row, between="  "):
    return between.join(cell.ljust(16) for cell in row)


def html(cell="td"):
    first = "".join(f"<{cell}>{name}</{cell}>" for name in HEADER)
    rows = ("<tr>" + "".join(f"<td>{text}</td>" for text in row) + "</tr>\n" for row in ROWS)
    return f"<table>\n<tr>{first}</tr>\n{''.join(rows)}</table>"


def quoted(row):
    csv.writer(out := io.StringIO()).writerow(row)
    return out.getvalue().strip()


GRID, SIMPLE = "+" + f"{'-' * 18}+" * 4, padded(["=" * 16] * 4)
BARS = [f"| {padded(row, ' | ')} |" for row in ALL]
FORMS = {
    "pipes.md": [line(HEADER), "|:--|--:|--|--|", *map(line, ROWS)],
    "quoted.md": [f"> {text}" for text in (BARS[0], "|-|-|-|-|", *BARS[1:])],
    "html.md": [html("th")],
    "th.html": [html("th")],
    "td.html": [html()],
    "unclosed.html": [html().replace("</td>", "").replace("</tr>", "")],
    "in_layout.html": [f"<table><tr><td>Menu<td>{html()}<tr><td>Left<td>Right</table>"],
    "grid.rst": [GRID, BARS[0], GRID.replace("-", "="), *(f"{b}\n{GRID}" for b in BARS[1:])],
    "simple.rst": [SIMPLE, padded(HEADER), SIMPLE, *map(padded, ROWS), SIMPLE],
    "list.rst": [".. list-table::\n   :header-rows: 1\n"]
    + ["   * - " + "\n     - ".join(row) for row in ALL],
    "csv.rst": [f".. csv-table::\n   :header: {quoted(HEADER)}\n"]
    + [f"   {quoted(row)}" for row in ROWS],
    "mysql.txt": [GRID, BARS[0], GRID, *BARS[1:], GRID],
    "box.txt": [b.replace("|", "│").replace("-", "─") for b in (BARS[0], GRID, *BARS[1:])],
    "psql.txt": [padded(HEADER, " | "), GRID[2:-1], *(padded(row, " | ") for row in ROWS)],
    "tabs.txt": ["\t".join(row) for row in ALL],
    "aligned.txt": list(map(padded, ALL)),
    "underlined.txt": [padded(HEADER), SIMPLE.replace("=", "-"), *map(padded, ROWS)],
}


@pytest.fixture
def read(tmp_path):
    def read(name, content, known=None):
        return documents.read(str(write_files(tmp_path, {name: content}) / name), known)

    return read


def assert_whole_table(chunks):
    with_rows = [chunk for chunk in chunks if "Bolt" in chunk]
    assert len(with_rows) > 1
    assert all(line(HEADER) in chunk and len(chunk) <= MAX_CHARS for chunk in with_rows)
    found = [text for chunk in chunks for text in chunk.split("\n") if "Bolt" in text]
    assert found == list(map(line, ROWS))
    assert "Prices follow." in chunks[0] and "That is all." in chunks[-1]


@pytest.mark.parametrize("name", FORMS)
def test_each_chunk_of_a_long_table_has_its_columns(read, name):
    text = "\n".join(["Prices follow.", "", *FORMS[name], "", "That is all."])

    assert_whole_table(read(name, text)[0].chunks)


class Report(FPDF):
    def header(self):
        self.set_font("helvetica", size=10)
        self.cell(text="Hardware catalogue", new_x="LMARGIN", new_y="NEXT", h=12)

    def footer(self):
        self.set_y(-15)
        self.cell(text=f"Page {self.page_no()}")


@pytest.mark.parametrize(
    ("borders", "align", "repeat"),
    [
        *(("ALL", "LEFT", 0), ("ALL", "RIGHT", 1), ("NONE", "RIGHT", 0), ("NONE", "LEFT", 1)),
        *(("HORIZONTAL_LINES", "LEFT", 0), ("INTERNAL", "LEFT", 1)),
    ],
)
def test_a_pdf_table_keeps_its_columns_over_several_pages(read, borders, align, repeat):
    pdf = Report()
    pdf.add_page()
    pdf.cell(text="Prices follow.", new_x="LMARGIN", new_y="NEXT", h=10)
    with pdf.table(ALL, borders_layout=borders, text_align=align, repeat_headings=repeat):
        pass
    pdf.cell(text="That is all.", h=10)

    file, warning = read("a.pdf", bytes(pdf.output()))

    assert pdf.page_no() > 2 and warning is None
    assert_whole_table(file.chunks)


def test_a_new_pdf_table_on_the_next_page_has_its_own_columns(read):
    pdf = Report()
    for rows in (ALL[:4], [["Town", "Zone", "Days", "Cost"], ["Oslo", "2", "", "9"]]):
        pdf.add_page()
        with pdf.table(rows):
            pass

    (chunk,) = read("a.pdf", bytes(pdf.output()))[0].chunks

    assert "| Town | Zone | Days | Cost |\n| --- | --- | --- | --- |\n| Oslo | 2 |  | 9 |" in chunk


def test_prose_in_two_columns_is_not_a_table(read):
    pdf = Report()
    pdf.add_page()
    words = [f"word{n}" for n in range(900)]
    with pdf.text_columns(ncols=2, text_align="J") as columns:
        columns.write(" ".join(words))

    chunks = read("a.pdf", bytes(pdf.output()))[0].chunks

    assert [word for word in " ".join(chunks).split() if word[0] in "w|"] == words


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (
            "<caption>Sales</caption><thead><tr><th rowspan=2>Area<th colspan=2>2024"
            "<tr><th>Q1<th>Q2</thead><tr><td rowspan=2>North<td>1<td><tr><td colspan=2>a|b",
            "Sales\n\n| Area | 2024 / Q1 | 2024 / Q2 |\n| --- | --- | --- |\n"
            "| North | 1 |  |\n| North | a\\|b | a\\|b |",
        ),
        (
            "<tr><th>Item<th>Sizes<tr><td><img alt=Hat><td>"
            "<table><tr><th>Size<th>Cost<tr><td>S<td>4<tr><td>M<td>5</table>",
            "| Item | Sizes |\n| --- | --- |\n| Hat | (Size: S, Cost: 4; Size: M, Cost: 5) |",
        ),
        (
            "<tr><td colspan=2>Fees<tr><td>Kind<td>Fee<tr><td>Late<td>5",
            "Fees\n\n| Kind | Fee |\n| --- | --- |\n| Late | 5 |",
        ),
        ("<tr><td><p>One.</td></tr><tr><td><p>Two.</td></tr>", "One.\n\nTwo."),
    ],
)
def test_html_spans_nesting_and_layout(read, table, expected):
    assert read("a.html", f"<table>{table}</table>")[0].chunks == [expected]


def test_a_row_longer_than_a_chunk_names_its_columns_in_each_piece(read):
    text = f"| Term | Meaning | See |\n|-|-|-|\n| Lien | {'A long story. ' * 300} | Debt |"

    chunks = read("a.md", text)[0].chunks

    assert all(c.startswith("Term: Lien\nMeaning: ") and len(c) <= MAX_CHARS for c in chunks)
    assert "".join(chunks).count("story") == 300 and chunks[-1].endswith("See: Debt")


@pytest.mark.parametrize(
    "text",
    [
        "Title\n=====\n\nOne.  Two.\nA longer line follows.  It ends.\nAnd  a third one here.",
        "1.  Open it\n2.  Shut it\n3.  Lock it",
        "Run ls | wc\nand wait.",
    ],
)
def test_text_that_is_no_table_is_unchanged(read, text):
    assert read("a.txt", text)[0].chunks == [text]


def test_pages_without_text_are_reported_each_time(read):
    pdf = FPDF()
    pdf.set_font("helvetica")
    for text in ("The lease runs for a year.", "", "", "Signed.", "Scanned, page 5"):
        pdf.add_page()
        if not text.endswith("."):
            pdf.image(Image.new("L", (21, 29)), 0, 0, 210, 290)
        pdf.text(20, 20, text)
    content = bytes(pdf.output())

    file, warning = read("a.pdf", content)

    assert warning == "3 of its 5 pages gave no text: pages 2-3, 5. A scan needs OCR first."
    assert read("a.pdf", content, file.digest) == (None, warning)


@pytest.mark.parametrize(
    ("name", "content"), [("a.md", " \n"), ("a.html", "<title>App</title><script>go()</script>")]
)
def test_a_file_without_text_is_reported(read, name, content):
    assert read(name, content)[1] == "It holds no text."


def test_a_file_that_an_older_reader_stored_is_read_again(read):
    file, _ = read("a.md", "Hello", hashlib.sha256(b"Hello").hexdigest())

    assert file.chunks == ["Hello"]
    assert read("a.md", "Hello", file.digest) == (None, None)


def test_numbers_aligned_right_stay_under_a_name_aligned_left(read):
    text = "Item   Qty     Bin\nNut        5   A\nPin    12000   B\nCog            C"

    assert read("a.txt", text)[0].chunks[0].split("\n")[2:] == [
        *("| Nut | 5 | A |", "| Pin | 12000 | B |", "| Cog |  | C |")
    ]
