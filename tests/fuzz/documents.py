"""The text of HTML, DOCX and PDF files, front matter, and the chunks that are made of them."""

import html
import importlib
import re
from collections import Counter

from cerebrum.documents.markdown_tables import Table, find_tables
from cerebrum.documents.sections import Section
from cerebrum.documents.text import extract_text
from cerebrum.errors import InputError
from cerebrum.knowledge.ingest import chunker, front_matter, text_tables
from tests.fuzz.harness import (
    ODD_CHARACTERS,
    YAML_WORDS,
    Harness,
    assert_storable,
    rejected,
    text_of,
)
from tests.support.office_files import docx

# `extract_text` imports these on first use, when the fuzzer could no longer trace their coverage.
for _reader in ("html_text", "docx", "pdf"):
    importlib.import_module(f"cerebrum.documents.{_reader}")

_PDF = b"""%%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R
/Resources<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>> endobj
4 0 obj <</Length %d>> stream
%s
endstream endobj
trailer <</Root 1 0 R/Size 5>>
startxref
0
%%%%EOF
"""


def html_page(data):
    words = " ".join(re.findall(r"[!-~]+", text_of(data)))
    page = f"<html><script>hidden</script><p>Start {html.escape(words)}</p>"
    assert extract_text("a.html", page.encode()) == f"Start {words}".strip()
    return _document("a.html", data, may_be_damaged=b"<![" in data)


def docx_body(data):
    """The input is the body's XML, since a changed byte of an archive only fails its checksum."""
    return _document("a.docx", docx(text_of(data)))


def pdf_page(data):
    """The input is what a page draws."""
    return _document("a.pdf", _PDF % (len(data), data))


def _document(name, content, may_be_damaged=True):
    try:
        text = extract_text(name, content)
    except InputError as error:
        # Any exception is reported as damage, which would hide a fault in our own reader.
        assert may_be_damaged or "is damaged" not in error.message
        return rejected(error)
    assert_storable(text.strip())
    return True


def hub_file(data):
    text = text_of(data)
    parsed = front_matter.split(text)
    assert front_matter.split(f"{text}\nThe end").body.endswith("The end")
    if parsed.warning is not None:
        assert parsed.audience is None
        return rejected(parsed.warning)
    return parsed.audience is not None


def plain_tables(data):
    """Rewriting the tables of a text never fails, and keeps the paragraph before them."""
    text = f"Before\n\n{text_of(data)}"
    converted = text_tables.convert(text)
    assert_storable(converted)
    assert converted.startswith("Before\n\n")
    return converted != text


def chunks(data):
    """No chunk is too long, and no letter or digit is lost."""
    body = text_of(data) * (2 * chunker.MAX_CHARS // (len(data) + 1) + 1)
    pieces = chunker.split_sections([Section(0, "", body)])
    assert all(0 < len(piece) <= chunker.MAX_CHARS for piece in pieces)
    kept, given = (Counter(filter(str.isalnum, text)) for text in ("".join(pieces), body))
    assert kept >= given
    return any(isinstance(block, Table) for block in find_tables(body))


HARNESSES = {
    "html": Harness(
        html_page,
        [
            "<title>T</title><h2>A</h2><table><caption>c</caption><thead><tr><th colspan=2>a<tbody>"
            "<tr><td rowspan=2>1<td><img alt=y><tr><td><table><tr><th>k<th>v<tr><td>1<td>2</table>"
            "</table><pre> x</pre>"
        ],
        [
            *("<table>", "</table>", "<tr>", "<td>", "<th>", "<tfoot>", "<nav>", "<h1>", "&#"),
            *(" rowspan=0", " colspan=99", "<meta charset=shift_jis>", *ODD_CHARACTERS),
        ],
    ),
    "docx": Harness(
        docx_body,
        [
            "<p><r><t>a</t><tab/></r><del><t>b</t></del></p><tbl><tr><tc><p><t>c</t></p></tc><tc/>"
            "</tr><tr><tc><tcPr><vMerge/></tcPr></tc></tr></tbl>"
        ],
        ["<p/>", "<tr/>", "<tc/>", "<tbl/>", "<checkBox/>", "<footnoteReference/>", "&#x85;"],
    ),
    "pdf": Harness(
        pdf_page,
        [
            "50 660 200 60 re 150 660 m 150 720 l 50 690 m 250 690 l S BT /F1 10 Tf "
            "60 700 Td (Item) Tj 100 0 Td (Cost) Tj -100 -30 Td (Tea) Tj 100 0 Td (4.50) Tj ET"
        ],
        [" re ", " Td ", " Tj ", " 0 1 -1 0 0 0 cm ", " 0 Tz ", r"\000"],
    ),
    "front_matter": Harness(
        hub_file,
        ["---\ntitle: A\nstanding: true\nscenarios: [a, b]\nabout: three more words\n---\nText"],
        ["roles: ", "role: ", "...\n", *YAML_WORDS],
    ),
    "plain_tables": Harness(
        plain_tables,
        [
            "+---+---+\n| a | b |\n+===+===+\n| 1 | 2 |\n+---+---+\n| 3     |\n+-------+",
            "===  ===\na    b\n===  ===\n1    2\n===  ===\n\na\tb\n1\t2\n3\t4",
            ".. list-table:: T\n\n   * - a\n     - b\n   * - 1\n     - 2",
            "Name   Size\nTea       4\n東京     12",
        ],
        [".. csv-table::\n\n  ", ":header-rows: 1", "│", "─", "┼", *ODD_CHARACTERS],
    ),
    "chunks": Harness(
        chunks,
        ["One. Two\n\n| a | b |\n|---|:-:|\n| 1 | x \\| y |\n"],
        ["|-|\n", "> ", "word " * 12, "|" * 60, *ODD_CHARACTERS],
    ),
}
