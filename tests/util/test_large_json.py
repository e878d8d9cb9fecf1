import json

import pytest

from cerebrum.util import large_json

LONG = [{"é": n, "b": [None, 1.5]} for n in range(2_500)]


@pytest.mark.parametrize(
    "data", [[], {}, "é", LONG, {"a": {"b": LONG}, "": [[], {}]}, {str(n): n for n in range(2_001)}]
)
def test_it_gives_what_the_json_module_gives(data):
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))

    assert (large_json.dumps(data), large_json.loads(text)) == (text, data)
