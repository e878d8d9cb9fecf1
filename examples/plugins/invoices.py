"""The verifier and the aggregator of invoice_batch.yaml."""

from typing import Any

from cerebrum import Child, Subject, VerifierResult, register_aggregator, register_verifier


@register_verifier("quoted")
def quoted(subject: Subject) -> VerifierResult:
    """Pass only if each extracted value is in the item's own text, so that none is invented."""
    fields = subject.json()
    missing = [
        name for name in fields if not fields[name].strip() or fields[name] not in subject.item
    ]
    if missing:
        return VerifierResult(passed=False, message=f"Not in the text: {', '.join(missing)}.")
    return VerifierResult(passed=True)


@register_aggregator("read_and_unread")
def read_and_unread(children: list[Child], params: dict[str, Any]) -> dict[str, Any]:
    """Keep the failures apart, so that no reader takes one for an invoice."""
    return {
        "read": [{"index": child.index, **child.output} for child in children if not child.error],
        "unread": [{"index": child.index, **child.value} for child in children if child.error],
    }
