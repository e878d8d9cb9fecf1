import json
from datetime import date

import pytest

from cerebrum.errors import InputError
from cerebrum.experiments.dataset_writer import dataset_bytes
from cerebrum.experiments.datasets import read_dataset
from cerebrum.payloads.experiments import DataRow
from tests.support.office_files import xlsx

SCHEMA = {
    "type": "object",
    "properties": {
        "count": {"type": "integer"},
        "zipCode": {"type": "string"},
        "is_new": {"type": "boolean"},
        "tone": {"type": "string", "default": "warm"},
        "customer": {"type": "object", "properties": {"age": {"type": "number"}}},
    },
}


@pytest.fixture
def read(tmp_path):
    def run(content, name="data.csv", schema=None, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        run.warnings = []
        return read_dataset(tmp_path / name, schema, warn=run.warnings.append, **options)

    return run


def pairs(rows):
    return [(row.prompt, row.expected) for row in rows]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "prompt,expected\nZoë,007\n\n,\nTotal,007\n"),
        ("a.csv", ' PROMPT , Expected Output\r\nZoë, "007"\r\nTotal, 007'),
        ("a.csv", "My examples\n\nExpected;Prompt;\n007;Zoë;\n007;Total;\n"),
        ("a.csv", "Expected results,\nprompt,expected\nZoë,007\nTotal,007\n"),
        ("a.tsv", "prompt\texpected\nZoë\t007\n \t \nTotal\t007\n"),
        (
            "a.jsonl",
            '{"prompt": "Zoë", "expected": "007"}\r\n\r\n{"Prompt": "Total", "expected": "007"}',
        ),
        (
            "a.jsonl",
            '[{"prompt": "Zoë", "expected": "007"},\n{"prompt": "Total", "expected": "007"}]',
        ),
        (
            "a.txt",
            '{\n"prompt": "Zoë",\n"expected": "007"\n}\n{"prompt": "Total", "expected": "007"}',
        ),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_same_rows_are_read_however_they_were_saved(read, name, text, encoding):
    assert pairs(read(text.encode(encoding), name)) == [("Zoë", "007"), ("Total", "007")]


def test_a_workbook_is_read_from_the_sheet_with_the_columns(read):
    rows = [["Prompt", "Expected"], ["a", 0], ["b", False], ["c", date(2026, 3, 1)], ["Total", 0]]
    found = read(xlsx([["Read me"], ["Fill in the next sheet"]], Examples=rows), "a.xlsx")
    assert pairs(found) == [("a", "0"), ("b", "FALSE"), ("c", "2026-03-01"), ("Total", "0")]


def test_other_columns_are_inputs_with_the_schemas_names_and_types(read):
    first, second = read(
        "Count,ZIP code,inputs.is_new,Tone,customer.age,Order No.,inputs\n"
        '3,01234,TRUE,dry,4.5,007,"{""more"": [1]}"\n,,,,,x,\n',
        schema=SCHEMA,
    )
    assert first.inputs == {
        "count": 3,
        "zipCode": "01234",
        "is_new": True,
        "tone": "dry",
        "customer": {"age": 4.5},
        "order_no": "007",
        "more": [1],
    }
    assert second.inputs == {"zipCode": "", "order_no": "x"}


def test_a_number_may_be_formatted_if_it_reads_in_one_way(read):
    rows = read("count;customer.age\n1,200;3,5\n$7;1,200.50\n", schema=SCHEMA)
    assert [(r.inputs["count"], r.inputs["customer"]["age"]) for r in rows] == [
        (1200, 3.5),
        (7, 1200.5),
    ]
    with pytest.raises(InputError, match=r"row 2: '1,200' in `age` could be 1\.2 or 1200"):
        read("count;customer.age\n1;1,200\n", schema=SCHEMA)


def test_a_column_that_the_schema_refuses_is_left_out_with_a_warning(read):
    rows = read("count,notes\n1,x\n2,y\n", schema=SCHEMA | {"additionalProperties": False})
    assert [row.inputs for row in rows] == [{"count": 1}, {"count": 2}]
    assert len(read.warnings) == 1
    assert "'notes' is left out" in read.warnings[0]


def test_expected_may_be_fields_or_json_or_a_value_that_is_false(read):
    (row,) = read('prompt,expected.total,Expected.who.name,expected.tags\na,0,Al,"[""x""]"\n')
    assert row.expected == {"total": "0", "who": {"name": "Al"}, "tags": ["x"]}
    rows = read('prompt,expected\na,"{""n"": 1}"\nb,[not json\nc,\n', needs_expected=True)
    assert [row.expected for row in rows] == [{"n": 1}, "[not json", ""]
    assert "empty in 1 of the rows" in read.warnings[0]
    values = [0, False, "", None, []]
    lines = "\n".join(json.dumps({"prompt": "a", "expected": value}) for value in values)
    rows = read(lines, "a.jsonl", needs_expected=True)
    assert json.dumps([row.expected for row in rows]) == json.dumps(values)


def test_a_single_column_is_not_split_at_its_commas(read):
    assert pairs(read("prompt\nHello, you\nYes, no\n")) == [("Hello, you", None), ("Yes, no", None)]


def test_files_are_found_from_the_data_sets_folder(read, tmp_path):
    (tmp_path / "in").mkdir()
    a, b = tmp_path / "in" / "a.txt", tmp_path / "b, c.txt"
    a.touch(), b.touch()
    cells = [
        "b, c.txt",
        "in/a.txt; b, c.txt",
        "in\\a.txt\nb, c.txt",
        '[""in/a.txt""]',
        "in, in",
        "",
    ]
    rows = read("prompt,files\n" + "".join(f'x,"{cell}"\n' for cell in cells))
    wanted = [[b], [a, b], [a, b], [a], [a.parent] * 2, []]
    assert [row.files for row in rows] == [list(map(str, paths)) for paths in wanted]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "count,expected\n1,a\n\nmany,b\n", r"a.csv, row 4: .*count.*integer"),
        ("a.csv", "prompt,answer\na,b\n", r"row 2: there is no `expected`.*'prompt', 'answer'"),
        ("a.csv", "prompt,expected,files\na,b,no.pdf\n", r"row 2: there is no file 'no.pdf'"),
        ("a.csv", "prompt,expected\na,b\nc,d,e\n", r"row 3: 'e' is past the 2 columns"),
        ("a.csv", "prompt,expected,Expected\na,b,c\n", r"row 2: `expected` is given twice"),
        ("a.csv", "prompt,expected,inputs\na,b,{x\n", r"row 2: `inputs` must be a JSON object"),
        ("a.csv", "expected\na\n", r"row 2: there is no `prompt`"),
        ("a.csv", "prompt,expected\n", r"a.csv has no rows"),
        ("a.csv", "", r"a.csv has no rows"),
        ("a.jsonl", '{"prompt": "a", "expected": 1}\n{"prompt": \n', r"line 2: not JSON"),
        (
            "a.jsonl",
            '{"prompt": "a", "expected": 1}\n\n{"prompt": "b"}',
            r"line 3: there is no `ex",
        ),
        ("a.jsonl", '{"prompt": "a", "expected": NaN}', r"line 1: .*expected is NaN"),
        ("a.jsonl", '{"inputs": {"count": "x"}, "expected": 1}', r"line 1: the inputs do not fit"),
        ("a.json", '[{"prompt": "a", "expected": 1}, 2]', r"item 2: 2 is not an object"),
        ("a.xlsx", "prompt\na", r"a.xlsx is damaged"),
    ],
)
def test_an_error_names_the_file_the_row_and_the_cause(read, name, text, message):
    with pytest.raises(InputError, match=message):
        read(text, name, SCHEMA, needs_expected=True)


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.csv", "a.tsv", "a.xlsx"])
def test_what_is_written_reads_back_the_same(read, name):
    texts = ["=1+1", "-5", "'x", "007", " a\n", 'é, "b"; c\r\nd', '{"a": 1}', '"[1]"', '"q"', ""]
    rows = [DataRow(prompt=text, inputs={"a": text, "n": 1}, expected=text) for text in texts]
    rows.append(DataRow(prompt="Total", expected={"total": 1.5, "tags": ["=x"]}))
    content = dataset_bytes(name, rows)
    assert read(content, name) == rows
    assert name != "a.csv" or b"\n'=1+1," in content
