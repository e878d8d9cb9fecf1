"""The verifier and the aggregator of invoice_batch.yaml."""

from typing import Any

from cerebrum import Child, Subject, VerifierResult, register_aggregator, register_verifier


@register_verifier("quoted")
def quoted(subject: Subject) -> VerifierResult:
    """Pass only if each extracted value is in the item's own text, so that none is invented."""
    fields = subject.json()["invoice"] or {}
    missing = [
        name for name, text in fields.items() if not text.strip() or text not in subject.item
    ]
    if missing:
        return VerifierResult(passed=False, message=f"Not in the text: {', '.join(missing)}.")
    return VerifierResult(passed=True)


@register_aggregator("invoices_and_others")
def invoices_and_others(children: list[Child], params: dict[str, Any]) -> dict[str, Any]:
    """The invoices, and the positions of the texts that are none."""
    found = {child.index: child.output["invoice"] for child in children}
    return {
        "invoices": [{"index": index, **fields} for index, fields in found.items() if fields],
        "others": [index for index, fields in found.items() if not fields],
    }
