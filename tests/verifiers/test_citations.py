import json

import pytest

from cerebrum import Subject
from cerebrum.verifiers.citations import CitationsVerifier

A = "https://example.org/a?x=1&y=2"
WIKI = "https://example.org/wiki/Tide_(sea)"
FAKE = "https://example.org/invented"
RETRIEVED = [
    *(A, WIKI, "https://doi.org/10.1234/Tides", "http://arxiv.org/abs/2401.01234v2"),
    *("/hub/policies/refunds.md", "/hub/user guide.pdf", "fact:7", ""),
]


def judge(output, **params):
    return CitationsVerifier().verify(Subject(output, params=params, sources=RETRIEVED))


@pytest.mark.parametrize(
    "output",
    [
        f"See {A}.",
        "See <HTTP://WWW.Example.org:443/a/?y=2&utm_source=z&x=1#top>",
        f'As shown ({WIKI}), and [here]({WIKI} "Tides"), **{A}**, [[1]]({A}), [up](#top).',
        "doi:10.1234/tides, arXiv:2401.01234 and https://arxiv.org/pdf/2401.01234v1.pdf.",
        "Thirty days [policies/refunds.md; user guide.pdf] [fact:7] [sic] [and/or].",
        "Thirty days [`refunds.md:12`], as [the policy](./policies/refunds.md#days) says.",
        f"It rises [1, 2].\r\n\r\n## Sources\r\n1. Tides, {A}\r\n2. The user guide.pdf, page 3",
        f"It rises [1-2].\n\n**References:**\n- Tides\n  {A}\n- `refunds.md`\n\n## Gaps\n- None",
        f"It rises[^t] in [2024], on [0, 1].\n\n[^t]: {A}",
        f"It rises [1][2].\n\nSources: [1] {A} [2] fact:7",
        f"It rises [1].\n\n[1] Tides. {A}",
        f"Use `rows[3]` [refunds.md].\n```\ncurl {FAKE} [4]\n```",
        "Thirty days (policies/refunds.md), unlike the notes (README.md) or docs/setup.md.",
        "Thirty days, says the user guide.pdf. (Source: refunds.md)",
        f"```markdown\nSee {A}\n```",
        {"brief": "It rises [2].", "sources": [A, {"title": "T", "path": "refunds.md"}]},
        {"claims": [{"citations": [1]}], "sources": ["/hub/user guide.pdf"]},
        json.dumps({"brief": f"See {A}\nand [1].", "citations": ["refunds.md"]}),
    ],
)
def test_what_was_retrieved_may_be_cited_in_any_usual_way(output):
    result = judge(output)
    assert result.passed, result.message


@pytest.mark.parametrize(
    ("output", "said"),
    [
        (f"See {A} and {FAKE}.", FAKE),
        (f"See {A} and `{FAKE}`.", FAKE),
        (f"See [{A}]({FAKE}).", FAKE),
        ("See https://example.org/a?x=1&y=3", "y=3"),
        ("See https://example.org/wiki", "/wiki"),
        ("See https://example.org.example.net/a?x=1&y=2", "example.net"),
        (f"{A} 10.1234/tidesx", "10.1234/tidesx"),
        (f"{A} arXiv:2401.01235", "2401.01235"),
        (f"{A} [funds.md]", "funds.md"),
        (f"{A} [other/refunds.md]", "other/refunds.md"),
        (f"{A} [fact:8]", "fact:8"),
        (f"{A} Thirty days (policies/made-up.md).", "made-up.md"),
        (f"{A} Thirty days (source: made-up.md).", "made-up.md"),
        (f"{A} Thirty days. **Source:** `made-up.md`", "made-up.md"),
        (f"{A} [1]\n\nSources:\n1. None", "[1] has no entry"),
        (f"It rises [1] and falls [3].\n\nSources:\n[1] {A}", "[3] has no entry"),
        (f"It rises [1-3].\n\nSources:\n1. {A}\n3. {WIKI}", "[2] has no entry"),
        (f"References\n- {A}\n- Smith, Tides of Mars", "Smith"),
        (f"References\n\n{A}\nSmith, J. (2020). Tides of Mars.", "Smith"),
        (f"{A}\nSource: Smith's book", "Smith"),
        (f"Sources: {A}, made-up.md", "made-up.md"),
        ({"sources": [A, {"title": "Smith"}]}, "Smith"),
        ({"sources": [{"source": A, "url": FAKE}]}, FAKE),
        ({"text": f"See {FAKE}", "sources": [A]}, FAKE),
        (f'Here: ```json\n{{"sources": ["{A}", "Smith"]}}\n```', "Smith"),
        ("It rises.", "at least 1"),
        ({"sources": [""]}, "at least 1"),
    ],
)
def test_anything_else_fails_and_the_feedback_says_what_may_be_cited(output, said):
    result = judge(output)
    assert not result.passed
    assert said in "".join(result.findings)
    assert "/hub/policies/refunds.md" in result.message


@pytest.mark.parametrize(
    "ending",
    ["Sources: none", "Sources: None were retrieved.", "## Sources\n- No external sources found"],
)
def test_saying_that_there_are_no_sources_cites_nothing(ending):
    assert judge(f"It rises.\n{ending}", min=0).passed


def test_what_the_prompt_gave_may_be_repeated_only_if_allowed_and_is_no_retrieval():
    def passes(output, **params):
        subject = Subject(output, params=params, prompt=f"Announce {FAKE}.")
        return CitationsVerifier().verify(subject).passed

    assert passes(f"Get it at {FAKE}/.", min=0, from_prompt=True)
    assert not passes(f"Get it at {FAKE}.", min=0)
    assert not passes(f"Get it at {FAKE}.", from_prompt=True)
    assert not passes(f"Get it at {FAKE}/more.", min=0, from_prompt=True)


def test_min_counts_distinct_sources():
    assert not judge(FAKE, min=0).passed
    assert not judge("arXiv:2401.01234, https://doi.org/10.48550/arXiv.2401.01234", min=2).passed
    assert judge(f"{A} {WIKI}", min=2).passed
    for params in ({"min": -1}, {"min": True}, {"min": "2"}, {"minimum": 1}):
        assert CitationsVerifier().check_params(params)
