"""Makes the bundled scenarios' scripted fixtures, by running real jobs on a stand-in provider.

python -m tests.support.golden [SCENARIO...]
"""

import asyncio
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.engine import Engine, model
from tests.support.projects import calls, repository, writes
from tests.support.provider import Answer, Provider
from tests.support.search import DOI, PAGE, SearchServer
from tests.support.stack import Home

MODELS = [
    model("acme:free", "free", 20, price=(0, 0)),
    model("acme:small"),
    model("acme:large", "frontier", 90, price=(5.0, 25.0)),
]
CALC = {
    "calc.py": "def add(a: int, b: int) -> int:\n    return a - b\n",
    "test_calc.py": "import calc\n\n\ndef test_add() -> None:\n    assert calc.add(2, 3) == 5\n",
}
SHOP = {
    "shop.py": "def find(db, name):\n"
    '    return db.execute("SELECT * FROM users WHERE name = \'" + name + "\'")\n'
}
EDIT = calls("edit_file", path="calc.py", old="a - b", new="a + b")
NEGATIVE_TEST = "import calc\n\n\ndef test_negative() -> None:\n    assert calc.add(-2, -3) == -5\n"
PASS = {"verdict": "PASS"}
FIX = "add() subtracts. Mend it."
TIDES = "What causes the tides?"
CLAIM = "We should cache every page for a year, since pages never change."
AUDIT = "Review the shop before its launch."
TRIAGE = "One small module that talks to a database. Look for injection."
ANALYSIS = "shop.py:2 builds SQL from `name`, so a caller can read any row. Use a parameter."
INVENTED = "The moon causes them. [https://example.org/invented]"


@dataclass
class Script:
    scenario: str
    name: str
    prompt: str
    answers: list
    files: dict | None = None
    decisions: list = field(default_factory=list)


def brief(complexity="routine", gate="none", **more):
    return {
        "brief": "add(2, 3) is 5.",
        "complexity": complexity,
        "lead": "qa",
        "gate": gate,
        **more,
    }


def reviewers(**instead):
    replies = {
        "correctness": "Pages do change, so the premise is false.",
        "clarity": "It does not say which cache is meant.",
        "risk": "A wrong page could not be recalled for a year.",
        **instead,
    }
    summary = "The premise is false: use a short lifetime."
    return [lambda call: next((replies[k] for k in replies if k in (call.system or "")), summary)]


def leads(call):
    """Answer for the further leads, who plan in parallel."""
    if "as the team's security lead" in call.prompt:
        return "No input is trusted less than before.\n<requirement>No eval is used.</requirement>"
    return "Test a negative sum.\n<requirement>A test adds negative numbers.</requirement>"


def checked(*met):
    evidence = {True: "It is so in the diff.", False: "The diff has no such test."}
    entries = ({"number": n, "evidence": evidence[m], "met": m} for n, m in enumerate(met, 1))
    return {"requirements": list(entries)}


def score(value, reasons):
    return {"score": value, "reasons": reasons}


SCRIPTS = [
    Script("quick_qa", "answers", "What is the capital of France?", [{"answer": "Paris."}]),
    Script("quick_qa", "retries_a_bad_reply", "What is 2+2?", ["It is four.", {"answer": "4"}]),
    Script("parallel_review_demo", "three_reviews", CLAIM, reviewers()),
    Script("parallel_review_demo", "one_reviewer_fails", CLAIM, reviewers(risk=Answer(status=400))),
    Script(
        "research_brief",
        "cites_its_sources",
        TIDES,
        [
            {"queries": ["tides moon gravity", "tidal locking"]},
            f"The moon's pull raises the tides [{PAGE}] [{DOI}].",
            score(0.85, "Each claim has a source."),
        ],
    ),
    Script(
        "research_brief",
        "retries_an_invented_source",
        TIDES,
        [{"queries": ["tides"]}, INVENTED, f"The moon pulls. [{PAGE}]", score(0.6, "It is thin.")],
    ),
    Script(
        "document_writing",
        "first_draft_holds",
        "Write a short note on tides.",
        [
            "1. Cause\n2. Rhythm",
            calls("web_search", query="tides"),
            f"Notes: the moon pulls. [{PAGE}]",
            f"The moon pulls on the sea. [{PAGE}]",
            PASS,
            score(0.9, "The notes bear it out."),
            f"The moon's pull raises the sea. [{PAGE}]",
        ],
    ),
    Script(
        "document_writing",
        "redrafts_a_false_claim",
        "Write a short note on tides.",
        [
            "1. Cause",
            calls("academic_search", query="tides"),
            f"Notes: tides rise and rise again. [{DOI}]",
            f"Wind causes the tides. [{DOI}]",
            {"verdict": "FAIL", "problems": ["The notes say nothing of wind."]},
            f"Tides rise again and again. [{DOI}]",
            PASS,
            score(0.8, "The notes bear it out."),
            f"The tides return without end. [{DOI}]",
        ],
    ),
    Script("code_build", "routine_fix", FIX, [brief(), EDIT, "add() now adds.", PASS], CALC),
    Script(
        "code_build",
        "asks_and_mends_a_broken_build",
        FIX,
        [
            brief(gate="clarify", question="Should the name stay?"),
            writes("calc.py", "def add(a: int, b: int) -> int\n    return a + b\n"),
            "add() now adds.",
            calls("edit_file", path="calc.py", old="-> int", new="-> int:"),
            "I added the missing colon.",
            PASS,
        ],
        CALC,
        [("answer", {"text": "Yes, keep it."})],
    ),
    Script(
        "code_build",
        "three_leads_and_an_unmet_requirement",
        FIX,
        [
            brief("non_trivial", lead="tech_lead", leads=["qa", "security"]),
            "Change the sign in calc.py.",
            *(leads, leads),
            *(EDIT, "add() now adds.", checked(False, True), PASS),
            writes("test_negative.py", NEGATIVE_TEST),
            *("I added the test.", checked(True, True), PASS),
        ],
        CALC | {"AGENTS.md": "Give every function type annotations.\n"},
    ),
    Script(
        "code_build",
        "escalates_to_a_stronger_model",
        FIX,
        [
            brief("non_trivial"),
            "Look at calc.py.",
            *["I see nothing wrong."] * 4,
            "The sign in add() is wrong. Change it.",
            *(EDIT, "add() now adds.", PASS),
        ],
        CALC,
    ),
    Script(
        "code_build_strict",
        "planned_fix",
        FIX,
        [
            brief("non_trivial"),
            calls("read_file", path="calc.py"),
            "Change the sign in calc.py.",
            EDIT,
            "add() now adds.",
            PASS,
            score(0.9, "The smallest change that works."),
        ],
        CALC,
    ),
    Script(
        "code_build_strict",
        "scope_rejected",
        "Rewrite all of this in another language.",
        [brief("non_trivial", "scope", question="Begin with calc.py?")],
        CALC,
        [("reject", {"comment": "Not this quarter."})],
    ),
    Script(
        "security_review",
        "reports_an_injection",
        AUDIT,
        [TRIAGE, ANALYSIS, "High: SQL injection at shop.py:2. Pass `name` as a parameter."],
        SHOP,
        [("approve", {"comment": "Mend it before the launch."})],
    ),
    Script(
        "security_review",
        "analysis_rejected",
        AUDIT,
        [TRIAGE, "Nothing here matters."],
        SHOP,
        [("reject", {"comment": "It overlooks the injection."})],
    ),
]


async def make(engine, script, folder):
    engine.provider.on("", *script.answers)
    given = {"prompt": script.prompt}
    if script.files:
        given["project"] = {"repo": repository(folder, script.files)}
    job = await engine.start_raw(script.scenario, given, job_id=script.name)
    for decision, body in script.decisions:
        await job.gates()
        await job.decide(decision, **body)
    await job.ended()
    done = engine.home.cli("record", job.id, "--name", script.name, "--scripted", "--force")
    assert done.returncode == 0, done.stderr
    print(done.stdout.strip(), job.result["status"], job.result["error"] or "", flush=True)


async def main(wanted, folder):
    with Provider() as provider, SearchServer() as search:
        engine = Engine(lambda **env: Home(folder / "home", **env, **search.env), folder, provider)
        engine.configure(MODELS)
        try:
            await engine.up()
            for script in SCRIPTS:
                if not wanted or script.scenario in wanted:
                    await make(engine, script, folder / script.name)
        finally:
            engine.home.down()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)  # Postgres may run as another user.
        asyncio.run(main(sys.argv[1:], Path(scratch)))
