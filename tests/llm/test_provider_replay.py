import json

from benchmarks import provider_replay
from tests.support.provider_streams import STREAMS, Turn

TURN = Turn("m", ["Os", "lo"], 4, [("c", "read", '{"a": 1}')], "stop", None, True, 7, 2, 0, 5, 0)


def replay(folder, **fields):
    recording = {"name": "one", "api": "openai_chat", "status": 200} | fields
    (folder / "a.jsonl").write_text(json.dumps({"content_type": "text/event-stream"} | recording))
    return provider_replay.main([str(folder)])


def test_a_recording_is_read_both_ways_and_shown(tmp_path, capsys):
    for api, events in STREAMS.items():
        assert replay(tmp_path, api=api, body="".join(events(TURN))) == 0
        expected = """text: 'Oslo'  calls: ['read({"a": 1})']  usage: 9 in (2 cached), 5 out"""
        assert expected in capsys.readouterr().out


def test_a_difference_is_reported(tmp_path, capsys):
    body = json.dumps({"error": {"code": "insufficient_quota"}})
    assert replay(tmp_path, status=429, content_type="application/json", body=body) == 1
    assert "DIFFERS" in capsys.readouterr().out
