"""Edits and writes keep the encoding that is detected, and add only ASCII if it is uncertain."""

import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cerebrum.tools.base import ToolError
from cerebrum.tools.files.edits import TextFile, replace_once

CODE = "import os\n" + "def total(order):\n    return order.sum\n" * 300 + "# {}\nx = 1\n"


def edit(content, new):
    return replace_once(TextFile.decode(content), "x = 1", new, "a.py")[0]


@pytest.mark.parametrize(
    ("encoding", "comment", "new"),
    [
        ("gbk", "计算订单的总价和运费", "你好"),
        ("shift_jis", "注文の合計金額を表示します。", "設定"),
        ("euc_kr", "주문의 총 금액을 계산합니다", "한글"),
        ("big5", "計算訂單的總價和運費", "你好"),
        ("cp1251", "Вычисляет общую стоимость заказа", "Привет"),
    ],
)
def test_text_that_would_mix_two_encodings_is_refused_and_ascii_keeps_every_byte(
    encoding, comment, new
):
    content = CODE.format(comment).encode(encoding)

    assert edit(content, "x = 2") == content.replace(b"x = 1", b"x = 2")
    for added in (new, "°"):
        with pytest.raises(ToolError, match="could mix two encodings"):
            edit(content, added)
        with pytest.raises(ToolError, match="could mix two encodings"):
            TextFile.decode(content).rewrite(added, "a.py")


def test_windows_1252_is_read_and_written_as_such():
    text, new = CODE.format("Le café coûte très peu"), "Größe €"
    file = TextFile.decode(content := text.encode("cp1252"))

    assert file.characters == text
    assert edit(content, new) == text.replace("x = 1", new).encode("cp1252")
    assert file.rewrite(new, "a.py") == new.encode("cp1252")
    with pytest.raises(ToolError, match="which has no '😀'"):
        edit(content, "😀")


@pytest.mark.parametrize(
    "comment", ["café".encode() + b" it\x92s", "计算订单的总价和运费".encode("gbk")]
)
def test_only_ascii_is_added_when_the_encoding_is_uncertain(comment):
    content = CODE.encode().replace(b"{}", comment)

    assert edit(content, "x = 2") == content.replace(b"x = 1", b"x = 2")
    with pytest.raises(ToolError, match="could mix two encodings"):
        edit(content, "°")
    with pytest.raises(ToolError, match="could mix two encodings"):
        TextFile.decode(content).rewrite("°", "a.py")


@pytest.mark.parametrize("control", ["\f", "\x1b[31m"])
def test_ascii_with_a_control_character_is_utf_8(control):
    assert edit(f"import os\n# {control}\nx = 1".encode(), "é").endswith("é".encode())


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text(string.ascii_letters + string.digits + string.punctuation + " \t\r\n"))
def test_plain_ascii_is_utf_8_so_that_an_edit_can_add_any_character(text):
    assert TextFile.decode(text.encode()).encoding == "utf-8"
