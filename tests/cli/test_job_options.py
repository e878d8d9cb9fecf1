import io

import pytest

from cerebrum.cli.job_options import build_job_input
from cerebrum.errors import InputError
from cerebrum.jobs.loader import load_bundle

NO_OPTIONS = dict.fromkeys(
    ["prompt", "prompt_file", "compute", "tenant", "max_cost", "repo", "ref", "project", "scaffold"]
)


def input_from(content, *pairs):
    file = None if content is None else io.BytesIO(content)
    bundle = load_bundle("quick_qa", None)
    return build_job_input(bundle, **NO_OPTIONS, deploy=False, inputs=pairs, inputs_file=file)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_an_inputs_file_needs_no_prompt_and_input_options_override_it(encoding):
    job = input_from('{\r\n\t"items": ["café"], "tone": "dry"}'.encode(encoding), "tone=warm")

    assert (job.prompt, job.inputs) == ("", {"items": ["café"], "tone": "warm"})


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "There is no prompt"),
        (b'{\n"items": [1,]}', ":2: not JSON"),
        (b'["a"]', "does not name its inputs"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"total": NaN}', "at total"),
    ],
    ids=["none", "syntax", "list", "deep", "nan"],
)
def test_bad_inputs_are_refused_with_their_place(content, words):
    with pytest.raises(InputError, match=words):
        input_from(content)
