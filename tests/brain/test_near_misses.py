"""Reading a request against the capabilities that are nearest to it. The ranking is given."""

from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cerebrum.brain.reading.dates import date_arguments
from cerebrum.brain.reading.ids import mask_ids
from cerebrum.brain.reading.parameters import parameters_of
from cerebrum.brain.reading.profile import profiles_of, takes_ids
from cerebrum.brain.registry.loader import load_registry
from cerebrum.brain.registry.patterns import PatternMatcher
from cerebrum.brain.router.screening import Ranking, Screening
from cerebrum.knowledge.embedding import _hash_vector
from tests.brain.small_registries import entry, registry

BUNDLED = load_registry({})
PROFILES = profiles_of(BUNDLED)


def choose(text, *nearest, profiles=PROFILES, step=0.1):
    scores = np.array([0.9 - step * n for n in range(len(nearest))], np.float32)
    screening = Screening(text, Ranking(list(nearest), scores, 0.4), profiles)
    return screening.choose({w: _hash_vector(w, 256) / 1_180 for w in screening.words()})


def own(description, target, **fields):
    written = {"id": "own", "description": description, "target": target, **fields}
    return profiles_of(registry([written]))


@pytest.mark.parametrize(
    ("text", "capability", "arguments"),
    [
        ("could you kill job etl-7?", "cancel_job", {"job_id": "etl-7"}),
        ("job payroll is stuck, stop it", "cancel_job", {"job_id": "payroll"}),
        ("stop job payroll", "cancel_job", {"job_id": "payroll"}),
        ("rerun my last failed job", "retry_job", {"latest": "true", "status": "failed"}),
        ("is my last job still running", "job_status", {"latest": "true"}),
        ("list the last five runs", "recent_jobs", {"count": "5"}),
        ("failures of last week", "recent_jobs", {"status": "failed", "period": "last week"}),
        ("spend per model in March", "costs", {"by": "model", "period": "March"}),
        ("cap us at $1,200 monthly", "set_cap", {"usd": "1200", "per": "month"}),
        ("deny x9 because it is late", "reject_gate", {"job_id": "x9", "comment": "it is late"}),
        ("cancle job x9", "cancel_job", {"job_id": "x9"}),
        ("don't stop x9, retry it", "retry_job", {"job_id": "x9"}),
        ("approve the refund of job x9", "approve_gate", {"job_id": "x9"}),
        ("daily spend on gpt-5-mini", "costs", {"by": "day", "model": "gpt-5-mini"}),
        ("which scenario costs most", "costs", {"by": "scenario"}),
        ("what has code_build cost", "costs", {"scenario": "code_build"}),
        ("send the event paid_2 to job x9", "send_event", {"job_id": "x9", "name": "paid_2"}),
        ("delete the nightly schedule", "delete_schedule", {"schedule_id": "nightly"}),
        ("pause the backup schedule", "pause_schedule", {"schedule_id": "backup"}),
    ],
)
def test_values_become_arguments(text, capability, arguments):
    choice = choose(text, capability)

    assert (choice.capability, choice.arguments) == (capability, arguments)


@pytest.mark.parametrize(
    ("text", "nearest", "reason"),
    [
        ("delete job x9", "cancel_job", "'delete'"),
        ("un-approve job x9", "approve_gate", "'unapprove'"),
        ("whatever you do, don't stop job x9", "cancel_job", "what not to do"),
        ("how do I cancel a job", "cancel_job", "how something works"),
        ("was job x9 approved", "approve_gate", "is a question"),
        ("I approved x9", "approve_gate", "does not say to do anything"),
        ("who started job x9", "job_status", "asks who"),
        ("cancel my gym membership", "cancel_job", "'membership'"),
        ("cancel order 1234", "cancel_job", "'order'"),
        ("cancel a-1 and b-2", "cancel_job", "'b-2'"),
        ("cancel job x9, tomorrow", "cancel_job", "'tomorrow'"),
        ("cancel job x9 if it hangs", "cancel_job", "'if it hangs'"),
        ("cancel all jobs", "cancel_job", "'all jobs'"),
        ("cancel job x9 and retry job y8", "cancel_job", "'retry'"),
        ("jobs that cost more than $5", "recent_jobs", "'more than $5'"),
        ("jobs that did not fail", "recent_jobs", "'not fail'"),
        ("failed or cancelled jobs", "recent_jobs", "'failed', 'cancelled'"),
        ("list the gpt-4o jobs", "recent_jobs", "'gpt-4o'"),
        ("costs by hour", "costs", "'by hour'"),
        ("list approved gates", "open_approvals", "'approved'"),
        ("what will job x9 cost", "job_cost", "'will'"),
        ("retry x9 then show its cost", "retry_job", "'show'"),
        ("list the jobs of Maria", "recent_jobs", "'maria'"),
    ],
)
def test_a_near_miss_is_declined_with_its_reason(text, nearest, reason):
    choice = choose(text, nearest)

    assert choice.capability is None
    assert reason in choice.reason


def test_a_capability_that_is_ruled_out_gives_way_only_to_one_with_the_verb():
    assert choose("turn down job x9", "approve_gate", "reject_gate").capability == "reject_gate"
    assert choose("archive job x9", "cancel_job", "job_status", "quick_qa").capability is None


def test_a_tie_between_two_changes_is_declined():
    write = {"kind": "http", "method": "POST", "url": "https://a.example/"}
    both = [{"id": name, "description": "Delete a hook", "target": write} for name in "ab"]
    profiles = profiles_of(registry(both))

    assert "'a' or 'b'" in choose("remove the hook", *"ab", profiles=profiles, step=0.01).reason
    assert choose("remove the hook", *"ab", profiles=profiles).capability == "a"


def test_a_target_implies_its_arguments_and_a_fixed_query_takes_no_other_period():
    ticket = own("Show a ticket", {"kind": "http", "url": "https://a.example/{number}"})
    sales = own("Show today's sales", {"kind": "database", "sql": "SELECT 1"})

    assert choose("get ticket #12", "own", profiles=ticket).arguments == {"number": "12"}
    assert choose("get the ticket", "own", profiles=ticket).missing == ["number"]
    assert choose("sales today", "own", profiles=sales).capability == "own"
    assert choose("sales in March", "own", profiles=sales).unsupported == ["March"]


def test_a_value_that_only_a_model_can_read_is_named_as_missing():
    choice = choose("run the scenario audit_2 every Friday", "create_schedule")

    assert (choice.arguments, choice.missing) == ({"scenario": "audit_2"}, ["cron"])


def test_a_target_that_is_given_the_request_takes_any_wording():
    assert choose("how do I not cancel all of it by May", "quick_qa").capability == "quick_qa"


def test_the_checks_can_be_turned_on_or_off_and_leave_another_language_alone():
    def is_taken(text, description, target, **fields):
        return bool(choose(text, "own", profiles=own(description, target, **fields)).capability)

    query, spanish = {"kind": "database", "sql": "SELECT 1"}, ["cuánto hemos vendido hoy"]

    assert is_taken("sales in March", "Show sales", {"kind": "llm"})
    assert not is_taken("sales in March", "Show sales", {"kind": "llm"}, strict=True)
    assert is_taken("sales in March", "Show sales", query, strict=False)
    assert is_taken(
        "dime cómo van las ventas", "Muestra las ventas del día", query, anchors=spanish
    )


QUERY = {"kind": "database", "sql": "SELECT 1"}
POST = {"kind": "http", "method": "POST", "url": "https://a.example/"}
FLOW = {"kind": "scenario", "scenario": "quick_qa"}


@pytest.mark.parametrize(
    ("description", "target", "anchors", "taken", "declined"),
    [
        (
            "Show products that are low on stock.",
            QUERY,
            ["what is running low"],
            ["items that are nearly sold out", "welche Produkte sind fast ausverkauft"],
            ["low stock in Spain", "low stock last month", "delete the products"],
        ),
        (
            "Restart the web server.",
            POST,
            ["bounce nginx"],
            ["reload the web server", "the server hangs", "redémarre le serveur web"],
            ["stop the web server", "who restarted the server", "don't restart the server"],
        ),
        (
            "Refund an order.",
            FLOW,
            ["give them their money back"],
            ["can I have a refund", "process a refund for Ann in March"],
            ["how many refunds were there", "list refunds", "I don't want a refund"],
        ),
        (
            "Write the weekly sales report.",
            FLOW,
            ["how did sales go"],
            ["show the weekly sales report", "how were sales"],
            ["write the annual sales report", "who wrote the sales report"],
        ),
        ("Review a contract.", FLOW, ["check this NDA"], ["is it safe"], ["when does it expire"]),
    ],
)
def test_a_teams_entry_declines_only_a_plain_conflict(
    description, target, anchors, taken, declined
):
    profiles = own(description, target, anchors=anchors)

    assert [t for t in taken + declined if choose(t, "own", profiles=profiles).capability] == taken


@pytest.mark.parametrize("target", [QUERY, POST, FLOW])
def test_an_intent_that_is_described_by_its_name_is_matched_on_meaning_alone(target):
    profiles = own("own", target, anchors=[f"book the {thing}" for thing in "vwxyz"])

    assert choose("who cancelled it in March", "own", profiles=profiles).capability == "own"


def test_an_example_teaches_a_verb_and_a_word():
    taught = PROFILES | {"cancel_job": PROFILES["cancel_job"].with_examples(["nuke the batch a-1"])}

    assert choose("nuke the batch b-2", "cancel_job").capability is None
    assert choose("nuke the batch b-2", "cancel_job", profiles=taught).arguments == {
        "job_id": "b-2"
    }


@pytest.mark.parametrize(
    ("text", "names", "values"),
    [
        ("last week", "since until", {"since": "2026-03-02", "until": "2026-03-08"}),
        ("last week", "after before", {"after": "2026-03-02", "before": "2026-03-09"}),
        ("this month", "start_date", {"start_date": "2026-03-01"}),
        ("yesterday", "date", {"date": "2026-03-10"}),
        ("last week", "since", None),
        ("last week", "date", None),
    ],
)
def test_a_period_fills_dates_only_if_they_say_all_of_it(text, names, values):
    dates = parameters_of({"required": names.split()})

    assert date_arguments(text, dates, datetime(2026, 3, 11, 9, tzinfo=UTC)) == values


def test_ids_are_masked_only_for_a_registry_that_takes_them():
    assert mask_ids("is job a-1f of ada/site due on the 3rd") == "is job X of X due on the 3rd"
    assert takes_ids(BUNDLED)
    assert not takes_ids(registry([entry("w2")]))


@pytest.mark.parametrize(
    "text",
    ["cancel sign-up", "approve 1234", "show job history", "write a report on our failed jobs"],
)
def test_no_bundled_pattern_takes_a_near_miss(text):
    assert PatternMatcher(BUNDLED.enabled.values()).first_match(text).capability is None


PARTS = (
    "please don't cancel job the and , : ' \" x-1 $5 last 3 about i go ahead by up be İ ² ٣ because"
)


@settings(max_examples=150, deadline=None)
@given(st.lists(st.sampled_from(PARTS.split()) | st.text(max_size=4), max_size=8))
def test_any_text_gets_a_choice(words):
    for name in ("cancel_job", "recent_jobs", "add_fact", "set_cap", "create_schedule"):
        choice = choose(" ".join(words), name, "costs")
        assert bool(choice.capability) != bool(choice.reason)
