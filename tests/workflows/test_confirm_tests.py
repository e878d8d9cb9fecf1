"""The bundled `code_build` delivers only what it tested, and asks before the tests change."""

import pytest

from tests.support.engine import model
from tests.support.golden import CALC, EDIT, PASS, brief
from tests.support.projects import calls, commit, git, repository, writes
from tests.support.stack import until

DELETE = calls("run_command", command="rm test_calc.py")
FAIL = {"verdict": "FAIL", "deltas": ["Try again."]}


def expects(value):
    return writes("test_calc.py", CALC["test_calc.py"].replace("== 5", value))


@pytest.fixture(autouse=True)
def models(engine):
    engine.configure([model("acme:free", "free", price=(0, 0))])


async def start(engine, repo, *answers):
    marker = engine.script(brief(), *answers)
    given = {"prompt": marker, "project": {"repo": str(repo)}}
    return marker, await engine.start_raw("code_build", given)


async def test_a_no_to_deleting_every_test_ends_the_job(engine, tmp_path):
    _, job = await start(engine, repository(tmp_path, CALC), DELETE, "done", PASS)

    assert await job.gates() == ["confirm_tests"]
    prompt = (await job.status())["gates"][0]["prompt"]
    assert "test_calc.py: is deleted" in prompt and "-    assert calc.add(2, 3) == 5" in prompt
    await job.decide("reject", comment="Keep it.")

    assert (await job.ended()).code == "rejected" and "accept" not in job.path


@pytest.mark.slow
async def test_a_yes_holds_for_that_change_and_no_other(engine, tmp_path):
    answers = (expects("== -1"), "done", FAIL, "same", FAIL, expects("< 9"), "done", PASS)
    marker, job = await start(engine, repository(tmp_path, CALC), *answers)

    assert await job.gates() == ["confirm_tests"]
    await job.decide("approve")
    await until(lambda: len(job.approvals()) == 2)
    assert await job.gates() == ["confirm_tests@2"] and job.path.count("build_verify") == 3
    await job.decide("approve")

    check = (await job.ended()).output["checks"]["test"]
    assert check.keys() == {"status", "score", "message", "findings"}
    assert "A person accepted these changes" in engine.calls(marker)[-1].prompt


@pytest.mark.slow
async def test_an_answer_sends_the_change_back_with_its_words(engine, tmp_path):
    answers = (expects("== -1"), "done", expects("== 5"), EDIT, "mended", PASS)
    marker, job = await start(engine, repository(tmp_path, CALC), *answers)

    await job.gates()
    await job.decide("answer", text="Mend the code instead.")

    assert (await job.ended()).output["checks"]["test"]["status"] == "pass"
    assert "Mend the code instead." in engine.calls(marker)[3].prompt


@pytest.mark.slow
@pytest.mark.parametrize("params", ["{}", "{protect_tests: true}"])
async def test_a_users_flow_is_protected_only_if_it_asks(engine, tmp_path, params):
    body = f"""
        levels:
          - id: edit
            prompt: "{{{{ prompt }}}}"
            tools: [write_file]
            on_fail: continue
            verifiers: [{{name: test, params: {params}}}]
        """
    marker = engine.script(expects("== -1"), "done")
    job = await engine.start(body, marker, project={"repo": repository(tmp_path, CALC)})
    if params != "{}":
        await job.gates()
        await job.decide("answer", text="No.")

    assert (await job.ended()).result["status"] == ("succeeded" if params == "{}" else "rejected")


async def test_the_model_is_told_what_will_not_be_committed(engine, tmp_path):
    head = commit(tmp_path, {".gitignore": "lib/\n", "old.py": "GONE = 1\n"})
    git(tmp_path, "update-index", "--add", "--cacheinfo", f"160000,{head},vendor/sub")
    git(tmp_path, "commit", "-qm", "Add a submodule")
    command = "rm old.py; seq 0 3999 | sed 's/.*/x& = &/' > long.py"
    marker, job = await start(
        engine,
        tmp_path,
        *(writes("calc/lib/a.py", "x = 1"), writes("vendor/sub/a.py", "x = 1")),
        *(writes("a.py", "x = 1"), calls("run_command", command=command), "done"),
        calls("read_file", path="old.py"),
        calls("read_file", path="diff:long.py", start_line=4000),
        PASS,
    )

    assert (await job.ended()).output["acceptance"] == PASS
    ignored, refused, plain, _ = engine.calls(marker)[5].results
    assert "ignored by git" in ignored and "ignored" not in plain
    assert refused.startswith("Error") and "vendor/sub is a git submodule" in refused
    review = engine.calls(marker)[-1]
    assert "x3999" not in review.prompt
    assert "-GONE = 1" in review.results[0] and "+x3999 = 3999" in review.results[1]
