"""English verbs of command, grouped by effect. Embedders put `cancel` and `delete` side by side."""

from collections.abc import Sequence

from cerebrum.brain.reading.vocabulary import is_typo_of

READ = "read"
GENERAL = frozenset([READ, "create", "update", "start", "send", "answer"])
"""The groups whose verbs suit almost any task."""

# A word after `+` may come anywhere later in the clause. A verb can be in several groups.
_GROUPS = {
    READ: """show list get give display view see tell find search look check fetch print read
        pull+up bring+up describe explain diagnose count summarise summarize report break+down
        inspect track retrieve query open know enumerate lookup return browse let+see let+know
        remind+what walk+through figure+out total add+up sum dump grab tail download investigate
        update+me review scan verify validate audit analyse analyze""",
    "create": """create add make new open file raise register insert set+up write draft post
        submit generate put+together build place log store save record note remember memorise
        memorize keep+mind define establish upload issue""",
    "update": """update edit change modify set amend adjust alter raise lower increase decrease
        reduce bump correct patch replace limit cap restrict put""",
    "delete": """delete remove erase drop destroy purge wipe discard forget clear unset get+rid
        take+off lift scrap trash ditch throw+away throw+out unschedule""",
    "cancel": """cancel stop abort kill terminate halt end quit call+off shut+down shut+off void
        pull+plug interrupt abandon scrap axe cease""",
    "pause": """pause suspend hold freeze disable deactivate put+hold turn+off switch+off snooze
        mute""",
    "resume": """resume unpause continue enable reenable reactivate activate unfreeze turn+on
        switch+on pick+up carry+on unmute""",
    "approve": """approve accept authorize authorise ok okay sign+off confirm allow permit grant
        greenlight green-light lgtm unblock clear+proceed go+ahead give+green give+ahead
        give+go-ahead give+ok clear+continue give+approval give+up let+through let+ahead let+proceed
        let+continue say+yes wave+through""",
    "reject": "reject deny decline refuse veto disapprove turn+down say+no disallow give+down",
    "retry": """retry rerun redo restart repeat relaunch resubmit reattempt try+again run+again
        run+more start+again start+over give+another have+another give+chance do+again kick+again
        reboot requeue""",
    "start": "run start launch trigger execute kick+off fire begin invoke",
    "answer": "answer reply respond",
    "send": "send signal notify deliver emit",
    "close": "close resolve",
    "forecast": "forecast predict",
    "hire": "hire recruit",
    "copy": "copy duplicate clone",
    "fork": "fork branch",
    "undo": """undo revert revoke reverse retract withdraw rescind roll+back take+back restore
        reopen""",
    "share": "share forward email mail publish",
    "move": "move transfer",
    "assign": "assign reassign delegate",
    "refund": "refund reimburse repay pay+back give+back",
    "buy": "buy purchase book reserve hold",
    "block": "block ban lock",
}
_OWN_GROUP = """schedule archive rename merge export import reset deploy install invite pay ship
    compare upgrade prioritise prioritize translate escalate skip hide tag sign charge sell earn"""


def _index() -> dict[str, dict[str, set[str]]]:
    index: dict[str, dict[str, set[str]]] = {}
    for group, entries in [*_GROUPS.items(), *((verb, verb) for verb in _OWN_GROUP.split())]:
        for entry in entries.split():
            verb, _, particle = entry.partition("+")
            index.setdefault(verb, {}).setdefault(particle, set()).add(group)
    return index


_BY_VERB = _index()


def is_verb(word: str) -> bool:
    return "" in _BY_VERB.get(word, ())


def corrected(word: str) -> str:
    """Return the verb that the word is a misspelling of, or else the word."""
    return word if word in _BY_VERB else next((v for v in _BY_VERB if is_typo_of(word, v)), word)


def effects_of(verb: str, later: Sequence[str]) -> tuple[frozenset[str], str]:
    """Return the verb's groups, and the particle among the later words that decided them."""
    known = _BY_VERB.get(verb, {})
    particles = [word for word in later if word and word in known]
    particle = "again" if "again" in particles else next(iter(particles), "")
    if not known and verb.startswith("un") and is_verb(verb[2:]):
        return frozenset([verb]), ""
    return frozenset(known.get(particle, ())), particle


def base_form(word: str, ending: str) -> str | None:
    """Return the known verb that gives this word with `ending`, such as `stop` for `stopped`."""
    if not word.endswith(ending):
        return None
    root = word.removesuffix(ending)
    forms = (root, f"{root}e", root[:-1], f"{root[:-1]}y", f"{root[:-2]}y")
    return next((form for form in forms if form in _BY_VERB), None)
