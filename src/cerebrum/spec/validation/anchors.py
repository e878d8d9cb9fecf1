"""Checks on a scenario's `anchors`, which make it a capability of the Brain."""

from cerebrum.spec.brain import BRAIN
from cerebrum.spec.problems import quoted
from cerebrum.spec.validation.draft import Draft


def check_anchors(draft: Draft) -> None:
    scenario, seen = draft.scenario, set[str]()
    for index, anchor in enumerate(scenario.anchors):
        loc, words = ("anchors", index), " ".join(anchor.casefold().split())
        if not words:
            draft.report(loc, "one of the anchors is empty", "Remove it.")
        elif words in seen:
            draft.report(loc, f"the anchor {quoted(anchor)} is repeated", "Reword it.", "warning")
        elif "{{" in anchor:
            fix = "Write a request as a user would, with an example of each value."
            draft.report(loc, "an anchor is not a template", fix, "warning")
        seen.add(words)
    if scenario.anchors and scenario.id == BRAIN:
        draft.report(("id",), "the Brain cannot be its own capability", "Choose another id.")
