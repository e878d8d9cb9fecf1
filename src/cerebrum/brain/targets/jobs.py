"""The `scenario`, `coding`, `research` and `llm` targets. They cost money, so the job runs them."""

from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from cerebrum.brain.targets.base import BuiltInKind
from cerebrum.errors import InputError
from cerebrum.payloads.job import Project
from cerebrum.plugins.api import register_target
from cerebrum.spec.scenario import Compute, Effort, ModelConstraint, Name, StrictModel
from cerebrum.workspace.projects import check_no_credentials


class PromptedSpec(StrictModel):
    prompt: str | None = None
    """A template that can use `prompt` and the arguments."""

    @field_validator("prompt", "system", check_fields=False)
    @classmethod
    def _is_a_template(cls, text: str | None) -> str | None:
        from cerebrum.spec.templates import renderer

        try:
            renderer.paths_read(text or "")
        except InputError as error:
            raise ValueError(error.message) from None
        return text


class ScenarioTargetSpec(PromptedSpec):
    scenario: Name
    inputs: dict[str, Any] = {}
    project: Project | None = None

    @field_validator("project", mode="before")
    @classmethod
    def _by_name(cls, project: Any) -> Any:
        return {"name": project} if isinstance(project, str) else project

    @model_validator(mode="after")  # A field validator's error would quote the password.
    def _holds_no_password(self) -> Self:
        project = self.project
        try:
            for given in (project.repo, project.name) if project else ():
                check_no_credentials(given or "")
        except InputError as error:
            raise ValueError(error.message) from None
        return self


class CodingSpec(ScenarioTargetSpec):
    scenario: Name = "code_build"
    project: Project | None = Project()


class ResearchSpec(ScenarioTargetSpec):
    scenario: Name = "research_brief"


class LlmTargetSpec(PromptedSpec):
    system: str | None = None
    compute: Compute | None = None
    effort: Effort | None = None
    model_constraint: ModelConstraint = ModelConstraint()
    max_output_tokens: int | None = Field(None, gt=0)


@register_target("scenario")
class ScenarioKind(BuiltInKind[ScenarioTargetSpec]):
    model = ScenarioTargetSpec


@register_target("coding")
class CodingKind(ScenarioKind):
    model = CodingSpec


@register_target("research")
class ResearchKind(ScenarioKind):
    model = ResearchSpec


@register_target("llm")
class LlmKind(BuiltInKind[LlmTargetSpec]):
    model = LlmTargetSpec
