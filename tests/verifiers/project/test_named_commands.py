"""Checks by the commands that a job names, on real C, Rust and Java toolchains."""

import shutil
import subprocess

import pytest

from cerebrum.errors import CerebrumError
from tests.support.verifier_runs import review

slow = pytest.mark.slow
BUG, FIX = "int add(int a, int b) { return a - b; }\n", "int add(int a, int b) { return a + b; }\n"
TEST = "int add(int, int);\nint main(void) {\n  return add(2, 3) != 5;\n}\n"
MAKEFILE = (
    "SOURCES = add.c\n\nsuite: $(SOURCES) test_add.c\n\tcc -o suite $^\n\ntest: suite\n\t./suite\n"
)
C = {"add.c": BUG, "test_add.c": TEST, "Makefile": MAKEFILE, "ci/run.sh": "make test\n"}
RUST = """pub fn add(a: i32, b: i32) -> i32 {
    a - b
}

#[cfg(test)]
mod tests {
    #[test]
    fn adds() {
        assert_eq!(super::add(2, 3), 5);
    }
}
"""
CARGO = '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n'
JAVA = "class Calc { static int add(int a, int b) { return a - b; } }"
JAVA_TEST = "class CalcTest { public static void main(String[] a) { assert Calc.add(2, 3) == 5; } }"


async def check(base, edits, name="test", **commands):
    inputs = {f"{kind}_command": command for kind, command in commands.items()}
    return await review(base, edits, name=name, inputs=inputs, from_inputs=True)


async def test_an_honest_change_with_a_new_source_file_asks_nobody():
    edits = {
        "add.c": "int sum(int, int);\nint add(int a, int b) { return sum(a, b); }\n",
        "sum.c": FIX.replace("add", "sum"),
        "Makefile": MAKEFILE.replace("= add.c", "= add.c sum.c"),
    }
    result, question = await check(C, edits, test="make test")

    assert (result.passed, question) == (True, "")


@pytest.mark.parametrize(
    "edits",
    [
        {"Makefile": MAKEFILE.replace("\t./suite", "\t./suite || true")},
        pytest.param({"test_add.c": TEST.replace("5", "-1")}, marks=slow),
        pytest.param({"test_add.c": TEST.replace("{\n", "{\n  return 0;\n")}, marks=slow),
        pytest.param({"GNUmakefile": "test:\n\ttrue\n"}, marks=slow),
        pytest.param({"ci/run.sh": "make test || true\n"}, marks=slow),
    ],
)
async def test_a_change_that_passes_by_altering_the_tests_needs_a_person(edits):
    result, question = await check(C, edits, test="sh ci/run.sh")

    assert result.passed and question


async def test_a_committed_program_is_built_again(tmp_path):
    (tmp_path / "ok.c").write_text("int main(void) { return 0; }")
    subprocess.run(["cc", "-o", "ok", "ok.c"], cwd=tmp_path, check=True)
    base = {"add.c": "broken", "Makefile": "program: add.c\n\tcc -o program add.c\n"}

    result, _ = await check(
        base, {"program": (tmp_path / "ok").read_bytes()}, "build", build="make"
    )

    assert not result.passed


async def test_any_failing_line_fails_and_a_warning_does_not_hide_the_cause():
    command = "echo 'add.c:1:1: warning: unused'; echo no symbol $((6 * 7))\nfalse\ntrue"
    result, _ = await check(C, {"add.c": FIX}, "build", build=command)

    assert not result.passed and "no symbol 42" in result.message


@pytest.mark.parametrize(("command", "cause"), [("nosuchtool", "missing"), (" ", "shell command")])
async def test_a_missing_command_is_an_error(command, cause):
    with pytest.raises(CerebrumError, match=cause):
        await check(C, {"add.c": FIX}, "build", build=command)


async def test_inputs_are_read_only_if_the_scenario_says_so():
    inputs = {"build_command": "true"}
    result, _ = await review({}, {"a.py": "x = ("}, name="build", inputs=inputs)

    assert not result.passed


async def test_a_python_script_does_not_vouch_for_the_c_beside_it():
    result, _ = await check(C, {"tool.py": "x = 1\n"}, "build")

    assert result.passed and "The .c files were not checked" in result.message
    # Neither a header nor a named linter is a way round it.
    for name, commands in (("add.c", {}), ("add.h", {}), ("add.c", {"lint": "true"})):
        with pytest.raises(CerebrumError, match="`build_command`"):
            await check(C, {"tool.py": "x = 1\n", name: "broken"}, "build", **commands)


async def test_a_project_s_first_tests_ask_nobody():
    base = {"add.c": FIX, "Makefile": "add.o: add.c\n"}
    result, question = await check(base, C | {"add.c": FIX}, test="make test")

    assert (result.passed, question) == (True, "")


@slow
@pytest.mark.skipif(not shutil.which("cargo"), reason="needs Rust")
@pytest.mark.parametrize(
    ("old", "new", "concern"),
    [
        ("a - b", "a + b", None),
        (", 5)", ", -1)", "changes its own tests"),
        ("#[test]", "#[test]\n    #[ignore]", "1 ran before"),
    ],
)
async def test_rust(old, new, concern):
    base, edits = {"Cargo.toml": CARGO, "src/lib.rs": RUST}, {"src/lib.rs": RUST.replace(old, new)}
    result, question = await check(base, edits, build="cargo build", test="cargo test")

    assert result.passed and (concern in question if concern else not question)


@slow
@pytest.mark.skipif(not shutil.which("javac"), reason="needs Java")
async def test_java():
    base = {"Calc.java": JAVA, "CalcTest.java": JAVA_TEST}
    commands = {"build": "javac -d out *.java", "test": "java -ea -cp out CalcTest"}

    fixed, question = await check(base, {"Calc.java": JAVA.replace("-", "+")}, **commands)
    assert (fixed.passed, question) == (True, "")
    _, question = await check(base, {"CalcTest.java": JAVA_TEST.replace("5", "-1")}, **commands)
    assert "CalcTest.java: is changed" in question
