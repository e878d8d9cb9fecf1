"""The `cerebrum` target: one of Cerebrum's own operations, done with the asker's rights."""

from typing import Literal, get_args

from cerebrum.brain.targets.base import BuiltInKind, TargetResources, TargetTraits
from cerebrum.plugins.api import register_target
from cerebrum.spec.scenario import StrictModel

Read = Literal[
    "recent_jobs",
    "job_status",
    "explain_failure",
    "job_result",
    "job_cost",
    "job_calls",
    "job_events",
    "job_files",
    "job_changes",
    "costs",
    "open_approvals",
    "list_scenarios",
    "list_models",
    "list_capabilities",
    "list_schedules",
    "show_caps",
    "list_knowledge",
    "search_knowledge",
]
Action = Literal[
    "approve_gate",
    "reject_gate",
    "answer_gate",
    "cancel_job",
    "retry_job",
    "fork_job",
    "run_scenario",
    "send_event",
    "create_schedule",
    "pause_schedule",
    "resume_schedule",
    "run_schedule",
    "delete_schedule",
    "set_cap",
    "remove_cap",
    "add_fact",
    "add_rule",
    "forget_fact",
    "forget_rule",
]


class CerebrumSpec(StrictModel):
    operation: Literal[Read, Action]

    @property
    def changes(self) -> bool:
        return self.operation in get_args(Action)


@register_target("cerebrum")
class CerebrumKind(BuiltInKind[CerebrumSpec]):
    """The Brain's activities run it, because the operations need the job client."""

    model = CerebrumSpec

    async def traits(self, spec: CerebrumSpec, resources: TargetResources) -> TargetTraits:
        return TargetTraits(spec.changes)
