"""Choosing among a pack's operations. The ranking is given."""

import numpy as np
import pytest

from cerebrum.brain.arguments import resolve_arguments
from cerebrum.brain.packs.listings import PackState
from cerebrum.brain.packs.operations import Listing, PackOperation
from cerebrum.brain.packs.selection import select_operations
from cerebrum.brain.reading.profile import profiles_of
from cerebrum.brain.registry.loader import load_registry
from cerebrum.brain.router.operation_screening import OperationScreening
from cerebrum.brain.router.screening import Ranking
from cerebrum.knowledge.embedding import _hash_vector
from cerebrum.spec.packs import PackSpec

_ID, _TEXT = {"type": "integer"}, {"type": "string"}
_STATUSES = {"type": "array", "items": {"type": "string", "enum": ["available", "sold"]}}


def operation(name, route, summary, optional=None, /, **required):
    method, path = route.split()
    target = {"kind": "openapi_operation", "method": method, "path": path, "parameters": {}}
    schema = {"type": "object", "properties": required | (optional or {}), "required": [*required]}
    return PackOperation(name, [], summary, "", target, schema, writes=method != "GET")


def shop():
    operations = [
        operation("findPets", "GET /pets", "Find pets by status", status=_STATUSES),
        operation("getPet", "GET /pets/{id}", "Get a pet", id=_ID),
        operation("addPet", "POST /pets", "Add a pet", name=_TEXT),
        operation("deletePet", "DELETE /pets/{id}", "Delete a pet", id=_ID),
        operation("listVisits", "GET /pets/{id}/visits", "List a pet's visits", id=_ID),
        operation("listOrders", "GET /orders", "List orders", {"limit": _ID}),
        operation("deleteUser", "DELETE /users/{name}", "Delete a user", name=_TEXT),
    ]
    pack = PackSpec(openapi="shop.json", connection="shop", prefix="")
    bundled = load_registry({})
    entries = select_operations(PackState(pack, Listing(operations))).capabilities
    return profiles_of(
        bundled.model_copy(update={"capabilities": [*bundled.capabilities, *entries]})
    )


PROFILES = shop()


def choose(text, *nearest):
    scores = np.array([0.7 - 0.05 * n for n in range(len(nearest))], np.float32)
    screening = OperationScreening(text, Ranking(list(nearest), scores, 0.4), PROFILES)
    vectors = {word: _hash_vector(word, 256) for word in screening.words()}
    return screening.choose({w: v / max(np.linalg.norm(v), 1) for w, v in vectors.items()})


@pytest.mark.parametrize(
    ("text", "nearest", "capability", "arguments"),
    [
        ("which visits has pet 7 had", "getPet listVisits", "listVisits", {"id": "7"}),
        ("look up the fluffy pet 7", "findPets getPet", "getPet", {"id": "7"}),
        ("get rid of pet 7", "getPet addPet deletePet", "deletePet", {"id": "7"}),
        ("find pets by status sold", "findPets getPet", "findPets", {"status": "sold"}),
        (
            "show sold or available pets",
            "addPet findPets",
            "findPets",
            {"status": "available,sold"},
        ),
        ("cancel job x9", "cancel_job deletePet", "cancel_job", {"job_id": "x9"}),
    ],
)
def test_words_decide_among_near_operations(text, nearest, capability, arguments):
    choice = choose(text, *nearest.split())

    assert (choice.capability, choice.arguments) == (capability, arguments)


@pytest.mark.parametrize(
    ("text", "nearest", "reason"),
    [
        ("don't delete pet 7", "deletePet", "what not to do"),
        ("how do I delete a pet", "deletePet", "how something works"),
        ("was pet 7 deleted", "deletePet", "is a question"),
        ("I deleted pet 7", "deletePet", "does not say to do anything"),
        ("show pet 7", "addPet", "'show'"),
        ("edit pet 7", "addPet", "'edit'"),
        ("update pet 7", "getPet", "'update'"),
        ("delete order 7", "deletePet", "'order'"),
        ("delete pet 7 and pet 8", "deletePet", "'8'"),
        ("delete the user ann if she agrees", "deleteUser", "'if she agrees'"),
        ("list the orders of last week", "listOrders", "'last week'"),
        ("show order 9", "listOrders", "'order 9'"),
    ],
)
def test_a_plain_conflict_is_declined(text, nearest, reason):
    choice = choose(text, nearest)

    assert choice.capability is None and reason in choice.reason


def test_choices_in_text_become_a_list():
    schema = {"type": "object", "properties": {"status": _STATUSES}}

    read = [resolve_arguments(schema, [{"status": v}]) for v in ("sold", "sold, available", "lost")]

    assert [each.arguments.get("status") for each in read] == [
        ["sold"],
        ["sold", "available"],
        None,
    ]
