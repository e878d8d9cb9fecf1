"""`temperature`, `top_p` and `stop` on a level."""

import pytest

from cerebrum.jobs.loader import check_file, load_bundle_file
from tests.spec.test_overrides import apply, levels


def write(folder, keys):
    file = folder / "flow.yaml"
    file.write_text(f"id: flow\nversion: 1.0.0\nlevels: [{{id: a, {keys}}}]")
    return file


@pytest.mark.parametrize(
    "keys",
    [
        "temperature: 2.5",
        "temperature: hot",
        "top_p: -1",
        "stop: ''",
        "stop: [END, 3]",
        "stop: {a: b}",
        "stop: [a, b, c, d, e]",
    ],
)
def test_a_bad_value_is_reported_once_under_its_key(tmp_path, keys):
    (problem,) = check_file(write(tmp_path, keys), None).problems

    assert keys.partition(":")[0] in problem.message


def test_a_tenant_can_tune_sampling_and_unset_keys_stay_out_of_the_checksum(tmp_path):
    bundle = load_bundle_file(write(tmp_path, "role: qa"), None)
    tuned = levels(apply(bundle, "levels: [{id: a, temperature: 0}]"))["a"].model_dump()

    assert tuned["temperature"] == 0 and not tuned.keys() & {"top_p", "stop"}
