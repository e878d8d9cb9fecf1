"""Works out, from a provider's refusal of a request that is too large, an output cap that fits."""

import re

# Each names the limit, and then the prompt or the total of prompt and cap. A limit alone is on
# the cap itself. `least` marks a server that stopped counting the prompt once it was too long.
_WORDINGS = [
    re.compile(pattern.replace("#", r"\d[\d,]{0,14}"), re.IGNORECASE | re.DOTALL)
    for pattern in (
        # vLLM
        r"context length is (?P<limit>#).*?prompt contains (?P<least>at least )?(?P<prompt>#) in",
        r"context length is (?P<limit>#).*?request has (?P<prompt>#) input tokens",
        r"passed (?P<prompt>#) input tokens.*?context length is (?P<least>only) (?P<limit>#)",
        # OpenAI, DeepSeek, OpenRouter, SGLang and older vLLM
        r"context length (?:is|of) (?P<limit>#).*?requested (?:about |a total of )?(?P<total>#)"
        r" tokens(?:.*?(?P<cap>#) (?:tokens )?(?:in|for) the (?:completion|output))?",
        # Anthropic
        r"context limit: (?P<prompt>#) \+ # > (?P<limit>#)",
        r"max_tokens: # > (?P<limit>#)",
        # llama.cpp
        r"request \((?P<prompt>#) tokens\) exceeds the available context size \((?P<limit>#)",
        r'"n_ctx": (?P<limit>#).*?"n_prompt_tokens": (?P<prompt>#)',
        # Text Generation Inference
        r"must be <= (?P<limit>#)\. Given: (?P<prompt>#) `inputs`",
        # The allowance for a minute, at Groq and OpenAI
        r"(?<!input )tokens per \w+ \(\w+\): Limit (?P<limit>#),? Requested ~?(?P<total>#)",
        # The longest reply, at OpenAI, DeepSeek and Groq
        r"supports at most (?P<limit>#) completion tokens",
        r"valid range of max_tokens is \[1, (?P<limit>#)",
        r"tokens`? must be less than or equal to `?(?P<limit>#)",
    )
]


def fitting_cap(text: str, sent_cap: int) -> int | None:
    """Return the largest cap that the figures in `text` allow, or None if no lower one helps."""
    match = next(filter(None, (wording.search(text) for wording in _WORDINGS)), None)
    if match is None:
        return None
    found = {name: value for name, value in match.groupdict().items() if value}
    figures = {name: int(found[name].replace(",", "")) for name in found.keys() - {"least"}}
    prompt = figures.get("prompt", 0)
    if "total" in figures:
        prompt = max(0, figures["total"] - figures.get("cap", sent_cap))
    cap = figures["limit"] - prompt
    if "least" in found and cap == sent_cap - 1:
        cap = sent_cap // 2  # The prompt's true length is unknown, and one token less would fail.
    return cap if 0 < cap < sent_cap else None
