"""Scripted jobs for the scenarios in examples/. A language model wrote the replies."""

from dataclasses import dataclass, field

from tests.support.tree import ROOT

EXAMPLES = ROOT / "examples"
REFUND = "I was charged twice. Please refund one."
FACTS = "From 1 March, exports are CSV, not XLS. Old files still open."
SENT = "Ana, I am sorry about the second charge. Billing will check it and write by Friday."
ANNOUNCED = "From 1 March, exports are CSV instead of XLS. Your old files still open."
VAGUE = "Exports are moving to CSV."
NO_DATE = {"notes": ["The date is missing."], "verdict": "FAIL"}
PAPER = {"supplier": "Harbour Paper Ltd", "number": "HP-2041", "total": "GBP 180.00"}
COURIERS = {"supplier": "Northside Couriers", "number": "7719", "total": "EUR 76.80"}


@dataclass
class Case:
    scenario: str
    args: list
    answers: dict
    """Keyed by a phrase of the prompt that they answer."""
    decisions: list = field(default_factory=list)

    def script(self, provider):
        for words, answers in self.answers.items():
            provider.on(words, *answers)


def triage(queue, *drafts, refund=False):
    kind = {"queue": queue, "urgent": False, "wants_refund": refund}
    return {"Classify this support ticket": [kind], "Write a reply of under 120": drafts}


def drafting(drafts, reviews, scores):
    return {
        "Write an announcement of under": drafts,
        "Review this announcement": reviews,
        "# Plain style": [{"score": score, "reasons": reasons} for score, reasons in scores],
    }


CASES = {
    "refund_signed_off": Case(
        "ticket_triage",
        [REFUND, "--input", "customer=Ana"],
        triage("billing", "We guarantee a refund.", "Billing will check it.", SENT, refund=True),
        [("reject", "Apologise, and say when."), ("approve", "Good.")],
    ),
    "question_needs_no_sign_off": Case(
        "ticket_triage",
        ["How do I change my password?"],
        triage("how_to", "Open Settings, then Security. Write again if that does not work."),
    ),
    "spam_gets_no_reply": Case("ticket_triage", ["You have won our lottery!"], triage("spam")),
    "one_is_no_invoice": Case(
        "invoice_batch",
        ["--inputs-file", EXAMPLES / "samples" / "invoices.json"],
        {
            "Harbour Paper Ltd": [{"invoice": PAPER}],
            "Northside Couriers": [
                {"invoice": COURIERS | {"total": "EUR 76,80"}},
                {"invoice": COURIERS},
            ],
            "Thanks for lunch": [
                {"invoice": {"supplier": "unknown", "number": "", "total": ""}},
                {"invoice": None},
            ],
        },
    ),
    "revised_once": Case(
        "announcement",
        [FACTS],
        drafting(
            [VAGUE, ANNOUNCED],
            [NO_DATE, {"notes": [], "verdict": "PASS"}],
            [(0.6, "It says neither what changes nor what to do."), (0.8, "CSV is unexplained.")],
        ),
    ),
    "editor_rejects": Case(
        "announcement",
        [FACTS],
        drafting([VAGUE], [NO_DATE], [(0.6, "It says neither what changes nor what to do.")]),
        [("reject", "Not without the date.")],
    ),
}


async def play(author, case, *args):
    """Start a job with these arguments of `cerebrum`, decide its gates, and wait for its end."""
    case.script(author.engine.provider)
    job = author.engine.job((await author.cli(*args, "--detach")).stdout.strip())
    for decision, comment in case.decisions:
        await job.gates()
        await author.cli(decision, job.id, "--by", "lee", "--comment", comment)
    return await job.ended()
