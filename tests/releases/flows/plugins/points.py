from cerebrum import VerifierResult, register_verifier


@register_verifier("has_points")
def has_points(subject):
    count = len(subject.json()["points"])
    return VerifierResult(passed=count >= subject.params["min"], message=f"{count} points")
