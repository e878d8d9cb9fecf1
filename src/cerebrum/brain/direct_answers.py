"""Detect requests that need an action or stored data, so that no model makes up an answer."""

import re

_OPENING = (
    r"^\W*(?:(?:please|kindly|now|just|hey|hi|ok|go ahead and|(?:can|could|would|will) you"
    r"|i(?: want| need| would like|'d like)(?: you)? to|let's|don't|do not|never)\W+)*"
)
_THING = (
    r"(?:jobs?|runs?|gates?|approvals?|schedules?|caps?|tokens?|tenants?|scenarios?|hooks?"
    r"|webhooks?|workers?|stack|backups?|experiments?|knowledge|spend(?:ing)?)"
)
_OUTSIDE_VERB = (
    r"(?:approve|reject|cancel|abort|retry|rerun|deploy|restart|reboot|shut ?down|revoke|erase"
    r"|refund|pay|transfer|buy|purchase|book|reserve|e-?mail|send|forward|notify|remind|publish"
    r"|upload|install|uninstall|back up|pause|unpause|turn (?:on|off)|switch (?:on|off)|grant)"
)
# These can also be done to a text, as in "remove the duplicates from this list".
_OTHER_VERB = (
    r"(?:delete|remove|drop|clear|wipe|purge|archive|rename|stop|kill|start|run|resume|create|add"
    r"|make|set|change|update|edit|raise|lower|increase|reset|restore|export|move|disable|enable"
    r"|assign|schedule|rotate|fork|close)"
)
_ACTION = re.compile(
    rf"{_OPENING}(?:{_OUTSIDE_VERB} (?!me an? (?:poem|joke|list|summary))"
    rf"|{_OTHER_VERB} (?:[\w'-]+ ){{0,4}}{_THING}\b(?! (?:description|ad|advert|title|offer))"
    r"|(?:forget|drop|remove) (?:\w+ ){0,2}(?:facts?|rules?)\b"
    r"|(?:delete|wipe|purge|kill|stop|disable) [^:\n\"]{1,60}$)",
    re.IGNORECASE,
)
_OWN_STATE = re.compile(
    rf"\b(?:my|our) (?:[\w'-]+ ){{0,2}}(?!job\b){_THING}\b"
    r"|\b(?:job|gate|schedule|tenant) (?=[\w-]*[a-z])[\w-]*[\d_]"
    r"|\bjobs? (?:(?:that|is|are|still) )+(?:waiting|running|stuck)\b"
    r"|\bwhich job (?:cost|failed|ran|took|spent)\b"
    r"|\b(?:which|how many|any|last|latest|failed|running|waiting) (?:[\w'-]+ )?"
    r"(?:jobs|gates|approvals|schedules)\b",
    re.IGNORECASE,
)
_READ_CHARS = 300


def asks_for_action(request: str) -> bool:
    return bool(_ACTION.search(request[:_READ_CHARS]))


def asks_about_cerebrum(request: str) -> bool:
    """Whether it is about the tenant's jobs and the like, of which a model knows nothing."""
    return bool(_OWN_STATE.search(request[:_READ_CHARS].partition(":")[0]))
