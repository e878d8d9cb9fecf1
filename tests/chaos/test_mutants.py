"""Each check fails on a copy of the product in which what it guards is broken."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.chaos import checks, integration_checks, timed_checks, workload
from tests.chaos.faults import WORKERS, Fault
from tests.chaos.run import Plan, run

ROOT = Path(__file__).parents[2]
MILD = Fault(("redis",))


@dataclass(frozen=True)
class Mutant:
    check: object
    finds: str
    edits: list[tuple[str, str, str]]
    """A file, the text in it, and what replaces that."""
    fault: Fault = MILD


MUTANTS = {
    "a lost step is not run again": Mutant(
        checks.results,
        "ended as",
        [
            (
                "workflows/context.py",
                "CRASH = RetryPolicy(",
                "CRASH = RetryPolicy(maximum_attempts=1,",
            )
        ],
        Fault(WORKERS),
    ),
    "a repeated step ignores the journal's answer": Mutant(
        checks.purchases,
        "after its answer was stored",
        [
            ("store/journal/calls.py", " reply, turn, failure, ", " NULL AS reply, failure, "),
            ("store/journal/calls.py", "AND %(replies)s = (", "AND %(replies)s <= ("),
        ],
        Fault(("temporal",), 3, late=WORKERS),
    ),
    "the journal keeps no answer": Mutant(
        timed_checks.second_purchases,
        "bought twice",
        [("store/journal/calls.py", '"reply": send.reply', '"reply": None')],
        Fault(("temporal",), 5, late=WORKERS),
    ),
    "parallel calls reserve nothing": Mutant(
        checks.budgets,
        "was billed",
        [
            ("payloads/budget.py", "self.reserved += held", "pass"),
            ("payloads/budget.py", "self.reserved -= held", "pass"),
        ],
    ),
    "a decision that came second is acknowledged": Mutant(
        checks.decisions,
        "was accepted, but",
        [("workflows/gates/manager.py", "accepted=False, refusal=refusal", "accepted=True")],
    ),
    "a job's end leaves its gates open": Mutant(
        checks.decisions,
        "still open",
        [
            (
                "store/migrations/0001_jobs.sql",
                "WHERE job_id = id AND status = 'open'",
                "WHERE false",
            )
        ],
    ),
    "a batch that is sent again is stored again": Mutant(
        checks.events,
        "is there 2 times",
        [
            (
                "store/migrations/0018_forms.sql",
                "run, event.key, event.type",
                "run, random()::text, event.type",
            )
        ],
        Fault(WORKERS),
    ),
    "two relays do not look at the list": Mutant(
        checks.events,
        "and Redis has",
        [("store/redis/relay.py", "for i = length - after + 3,", "for i = 3,")],
    ),
    "a dead worker is noticed late": Mutant(
        timed_checks.resumption,
        "stood still",
        [
            (
                "workflows/context.py",
                "\n_HEARTBEAT_S = 5",
                "\n_HEARTBEAT_S = 25",
            )
        ],
        Fault(("worker",)),
    ),
    "an aggregator's next attempt sends its writes again": Mutant(
        integration_checks.writes,
        "took effect 2 times",
        [("activities/writes.py", "if earlier.sent and not request.may_repeat:", "if False:")],
    ),
    "a write in doubt is reported as a plain failure": Mutant(
        integration_checks.writes,
        "is reported as {'code': 'http_error'",
        [
            (
                "tools/connection_tools.py",
                "ToolError(ErrorCode.OUTCOME_UNKNOWN,",
                "ToolError(ErrorCode.HTTP_ERROR,",
            )
        ],
    ),
    "a hook does not know a repeat": Mutant(
        integration_checks.deliveries,
        "started the jobs",
        [("integrations/webhooks/deliveries.py", "value in ids:", "value in []:")],
    ),
    "a job does not know a repeated event": Mutant(
        integration_checks.waits,
        "was taken",
        [("workflows/inbox.py", "if event.id and key in state.ids:", "if False:")],
    ),
    "a call is claimed without a check of its caps": Mutant(
        checks.caps, "was billed", [("store/journal/calls.py", "WHERE fits AND NOT", "WHERE NOT")]
    ),
    "an early event is dropped": Mutant(
        integration_checks.waits,
        "reached no wait",
        [("workflows/inbox.py", "kept.insert(0 if first else len(kept), event)", "pass")],
    ),
    "a notification is tried only once": Mutant(
        integration_checks.notifications,
        "the receiver was told",
        [("integrations/webhooks/notifier.py", "if reply and reply.ok:", "if True:")],
    ),
    "a notification's signature is of another body": Mutant(
        integration_checks.notifications,
        "no valid signature",
        [
            (
                "integrations/webhooks/notifier.py",
                "notification.id, body)",
                'notification.id, b"{}")',
            )
        ],
    ),
    "an echoed secret is not masked": Mutant(
        integration_checks.secrets,
        "temporal.db",
        [("util/secrets.py", "text = text.replace(secret, _MASK)", "pass")],
    ),
}


def broken_copy(folder, edits):
    package = shutil.copytree(ROOT / "src/cerebrum", folder / "cerebrum")
    for name in ("scenarios", "config"):
        shutil.copytree(ROOT / name, package / name)
    for name, old, new in edits:
        text = (package / name).read_text()
        assert text.count(old) == 1, f"{name} has changed: find another way to break it"
        (package / name).write_text(text.replace(old, new))
    return folder


@pytest.mark.parametrize("name", MUTANTS)
def test_the_edits_still_apply(name):
    for file, old, _ in MUTANTS[name].edits:
        assert (ROOT / "src/cerebrum" / file).read_text().count(old) == 1


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.usefixtures("make_home")
@pytest.mark.parametrize("name", MUTANTS)
async def test_a_check_notices_when(name, tmp_path):
    mutant = MUTANTS[name]
    is_integration = mutant.check in integration_checks.INTEGRATION_CHECKS
    kinds = workload.INTEGRATION_KINDS if is_integration else workload.MODEL_KINDS
    capped = 3 if mutant.check is checks.caps else 0
    plan = Plan(1, 18, (mutant.fault,), patience_s=60, kinds=kinds, capped_jobs=capped)

    evidence = await run(plan, tmp_path, PYTHONPATH=broken_copy(tmp_path / "code", mutant.edits))

    found = list(mutant.check(evidence))
    print(*found, sep="\n")
    assert any(mutant.finds in problem for problem in found)
