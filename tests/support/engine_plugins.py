"""Plugins for the engine's scenarios. This file is copied next to them."""

import pathlib
import time

from cerebrum import VerifierResult, register_prompt_builder, register_tool, register_verifier


@register_verifier("contains")
def contains(subject):
    word = subject.params["word"]
    return VerifierResult(passed=word in subject.text, message=f"needs {word}")


@register_verifier("scored")
def scored(subject):
    return VerifierResult(passed=True, score=subject.params["score"])


@register_verifier("raises")
def raises(subject):
    raise RuntimeError("broken on purpose")


@register_verifier("until_file")
def until_file(subject):
    while not pathlib.Path(subject.params["path"]).exists():
        time.sleep(0.02)
    return True


@register_tool("note")
def note(path: str, text: str, until: str = ""):
    """Add a line to a file outside the workspace."""
    with pathlib.Path(path).open("a") as file:
        print(text, file=file)
    while until and not pathlib.Path(until).exists():
        time.sleep(0.02)
    return {"noted": text}


@register_prompt_builder("shout")
def shout(names):
    return names["prompt"].upper()


@register_prompt_builder("explode")
def explode(names):
    raise KeyError("no such thing")
