"""The `command` verifier."""

from __future__ import annotations

from typing import Any

from cerebrum.plugins.api import Subject, Verifier, VerifierResult
from cerebrum.plugins.params import param_problems, require_none
from cerebrum.verifiers.project_outcomes import Outcome, conclude, judge
from cerebrum.verifiers.project_tree import Project, whole_tree
from cerebrum.verifiers.suite_results import record, run_tests


class CommandVerifier(Verifier):
    """Passes if the param `command` ends with exit status 0."""

    name = "command"
    runs_code = True

    def check_params(self, params: dict[str, Any]) -> list[str]:
        problems = param_problems(params, command=str) + command_problems(params)
        if "command" not in params:
            problems.append("the param `command` is missing; give a shell command")
        return problems

    async def verify(self, subject: Subject) -> VerifierResult:
        require_none(self.check_params(subject.params))
        return conclude([await run_command(whole_tree(subject), subject)])


def command_problems(params: dict[str, Any]) -> list[str]:
    command = params.get("command")
    if isinstance(command, str) and not command.strip():
        return ["the param `command` is empty, so it would check nothing; give a shell command"]
    return []


async def run_command(project: Project, subject: Subject) -> Outcome:
    """The output is a model's text, so it goes in a file and never into the command."""
    files = {"CEREBRUM_OUTPUT_FILE": subject.text}
    ran = await run_tests(project, subject.params["command"], files)
    return record(project, ran, judge("The command", ran, project))
