import pytest

from cerebrum.spec.replies.reasoning import without_reasoning

FENCED = "Like so:\n```html\n<think>\nhm\n</think>\n```\n"


@pytest.mark.parametrize(
    "answer",
    [
        "Oslo",
        FENCED,
        "~~~\n</think>\n~~~",
        "````md\n```\n<think>\n```\n````",
        "Strip `<think>...</think>` first, or `text.split('</think>')`.",
        "The <think> tag opens it.",
        "```\n" + "<think></think>\n" * 200 + "```",
    ],
    ids=range(7),
)
@pytest.mark.parametrize(
    "reasoning", ["", "<think>Bergen? `</think>` No.</think>\n\n", "Bergen? No.\n</THINKING>"]
)
def test_reasoning_goes_and_quoted_tags_stay(reasoning, answer):
    assert without_reasoning(reasoning + answer) == (answer.strip() if reasoning else answer)


def test_a_fence_that_the_reasoning_leaves_open_hides_no_tag():
    assert without_reasoning("Try:\n```py\nx = 1\n</think>\nOslo") == "Oslo"


@pytest.mark.parametrize(
    "answer",
    [
        "It puts its reasoning between <think> and </think> tags.",
        "Strip the <think>...</think> block first.",
        "The answer follows </think>, on a new line.",
    ],
)
@pytest.mark.parametrize("reasoning", ["", "<think>Hm.</think>", "Let me see </think>\n"])
def test_prose_keeps_the_tags_that_it_mentions(reasoning, answer):
    assert without_reasoning(reasoning + answer, is_prose=True) == answer
