"""The tuning benchmark's verifier and scorer, written as a user would write them."""

import re

from cerebrum import Verifier, VerifierResult


async def run_tests(subject, tests):
    """Run the problem's own text, then the reply's first block of code, then the tests."""
    block = re.search(r"```\w*\n(.*?)```", subject.text, re.DOTALL)
    program = "\n".join([subject.prompt, block[1] if block else subject.text, tests])
    ran = await subject.shell.run('timeout 30 python3 "$PROGRAM"', files={"PROGRAM": program})
    return VerifierResult(passed=ran.status == 0, message=ran.output)


class VisibleTests(Verifier):
    name = "visible_tests"
    runs_code = True

    async def verify(self, subject):
        return await run_tests(subject, "\n".join(subject.inputs["tests"]))


class HiddenTests(Verifier):
    name = "hidden_tests"
    runs_code = True

    async def verify(self, subject):
        return await run_tests(subject, subject.expected)
