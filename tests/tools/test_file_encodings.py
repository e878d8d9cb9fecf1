"""An edit or a write never leaves a file in two encodings."""

import pytest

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
        ("cp1252", "Le café coûte très peu", "Größe €"),
    ],
)
def test_a_file_is_read_and_written_in_its_own_encoding(encoding, comment, new):
    text = CODE.format(comment)
    file = TextFile.decode(content := text.encode(encoding))

    assert file.characters == text
    assert edit(content, new) == text.replace("x = 1", new).encode(encoding)
    assert file.rewrite(new, "a.py") == new.encode(encoding)
    with pytest.raises(ToolError, match="which has no '😀'"):
        edit(content, "😀")


def test_a_write_does_not_change_the_encoding_for_one_character():
    file = TextFile.decode(CODE.format("计算订单的总价和运费").encode("gbk"))

    with pytest.raises(ToolError, match="saved as gbk"):
        file.rewrite("😀", "a.py")


@pytest.mark.parametrize(
    "comment", ["café".encode() + b" it\x92s", "表示".encode("shift_jis"), "中文".encode("big5")]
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
