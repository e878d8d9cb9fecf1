"""Small registries, model-written and model-labelled: a description, anchors and other requests."""

import json

from cerebrum.spec.capabilities import CapabilityRegistry

_OPERATIONS = {
    "restart": (
        "Restart a service.",
        "restart nginx|bounce the api server|reboot the worker|cycle the payments service",
        "the auth daemon is hung, restart it|please reboot the web server|kick the queue worker",
    ),
    "logs": (
        "Search the application logs.",
        "show the logs|find errors in the log|tail the api log|grep the logs for timeouts",
        "any stack traces in last night's logs?|what did the server log at noon|open the error log",
    ),
    "deploy": (
        "Deploy a release.",
        "deploy to production|ship version 2.1|roll out the new build|push main to staging",
        "release the latest build to prod|can we deploy the hotfix|put version 3 on staging",
    ),
    "disk": (
        "Report disk usage.",
        "how full is the disk|check free space|which volume is nearly full|storage used on db1",
        "are we running out of disk space|how many gigabytes are free|is the data partition full",
    ),
    "on_call": (
        "Say who is on call.",
        "who is on call|who has the pager tonight|show the on-call rota|who do I page in an outage",
        "who carries the pager this weekend|which engineer is on duty|next on-call shift",
    ),
}
_LIBRARY = {
    "renew": (
        "Renew a borrowed book.",
        "renew my book|extend my loan|can I keep this novel longer|push back my due date",
        "I need another two weeks with this book|renew everything I borrowed|extend the due date",
    ),
    "fines": (
        "Show or pay late fines.",
        "do I owe a fine|pay my late fees|how much is the overdue charge|clear my fines",
        "what is the penalty for a late return|settle my overdue fees|have I got any fines",
    ),
    "hours": (
        "Give the library's opening hours.",
        "when do you open|what time do you close|are you open on holidays|opening hours",
        "how late is the library open today|can I come in on Saturday morning|when is closing time",
    ),
    "catalogue": (
        "Search the catalogue for a title or an author.",
        "do you have Dune|find books by Le Guin|search for a cookery book|is Emma on the shelf",
        "have you any novels by Tolstoy|look up books about Rome|is there a copy of Dracula",
    ),
    "rooms": (
        "Reserve a study room.",
        "book a study room|is a meeting room free|reserve a quiet desk|I need a room for my group",
        "can six of us get a room at three|hold a study space tomorrow|any free study rooms",
    ),
}
_NEITHER = [
    "what is the weather in Lisbon",
    "play some jazz",
    "how do I roast a chicken",
    "transfer fifty dollars to my sister",
    "who won the world cup",
    "set a timer for ten minutes",
    "translate cat into French",
    "find me a flight to Tokyo",
    "my tooth hurts",
    "tell me a joke",
    "what is the square root of 81",
    "order a pepperoni pizza",
    "why is the ocean blue",
    "buy more shares of Apple",
    "I love my dog",
]

REGISTRIES = {
    name: ({k: (d, a.split("|"), r.split("|")) for k, (d, a, r) in entries.items()}, _NEITHER)
    for name, entries in (("operations", _OPERATIONS), ("library", _LIBRARY))
}


def entry(name, **fields):
    target = {"kind": "scenario", "scenario": "quick_qa"}
    return {"id": name, "description": f"Do {name}.", "target": target, **fields}


def entries_of(written, anchors=None):
    return [entry(k, description=d, anchors=own[:anchors]) for k, (d, own, _) in written.items()]


def registry(entries):
    return CapabilityRegistry.model_validate({"capabilities": entries})


def write_registry(folder, entries):
    path = folder / "capabilities.yaml"
    path.write_text(json.dumps({"capabilities": entries}, indent=1))
    return path
