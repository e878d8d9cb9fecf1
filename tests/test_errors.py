import re
from typing import get_args

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.payloads.knowledge import RetrievalReason
from cerebrum.payloads.provider_errors import ProviderErrorCode
from tests.support.docs import page
from tests.support.tree import source_files


def test_an_errors_code_is_a_plain_string():
    code = CerebrumError(ErrorCode.UNKNOWN_JOB, "").code

    assert (type(code), code) == (str, "unknown_job")


def test_the_narrower_types_hold_only_listed_codes():
    assert {*get_args(ProviderErrorCode), *get_args(RetrievalReason)} <= set(ErrorCode)


def test_no_code_is_written_as_a_string():
    literal = re.compile(r"(?:(?:Cerebrum|Input|Tool|Template)Error\(\s*|\bcode=)\"\w+\"")

    assert [code for file in source_files() for code in literal.findall(file.read_text())] == []


def test_the_manual_lists_every_code():
    listed = re.findall(r"^\| `(\w+)`", page("errors").read_text(), re.MULTILINE)

    assert listed == list(ErrorCode)
