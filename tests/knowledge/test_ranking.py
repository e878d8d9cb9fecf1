import random

import numpy as np
import pytest

from cerebrum.knowledge.embedding import embed
from cerebrum.knowledge.ranking import POOL, Bag, Lexicon, Ranker
from cerebrum.knowledge.setup import Setup

REFUNDS = "Refunds\n\nA customer may return goods within 30 days and get a full refund."
OTHERS = ["Standups start at nine in the big room.", "Laptops are replaced every third year."]
OFFICE = """invoice ledger audit vendor badge printer desk lobby parking payroll laptop roster shift
    quarter forecast meeting agenda minutes contract renewal licence server backup capital office
    travel expense receipt manager team review holiday training supplier order stock write time"""
UNRELATED = [
    "What is the capital of France?",
    "Write a haiku about autumn leaves.",
    "hello",
    "?",
    "How long should I boil an egg? My grandmother always said four minutes, but the yolk runs.",
]


def filler(count):
    rng, vocabulary = random.Random(4), OFFICE.split()
    return [
        f"Memo {n}: {' '.join(rng.choices(vocabulary, k=rng.randint(3, 40)))}" for n in range(count)
    ]


async def relevant(texts, queries, provider="hash"):
    setup = Setup.read({"EMBEDDING_PROVIDER": provider})
    ranker = Ranker([Lexicon({n: Bag.of(text) for n, text in enumerate(texts)})])
    similarities = await embed(setup, queries) @ (await embed(setup, texts)).T
    answers = []
    for query, row in zip(queries, similarities, strict=True):
        dense = {int(n): float(row[n]) for n in np.argsort(-row)[:POOL]}
        answers.append([texts[n] for n, _ in ranker.rank(query, dense, setup.embedder.similarity)])
    return answers


@pytest.mark.parametrize("provider", ["hash", pytest.param("local", marks=pytest.mark.slow)])
@pytest.mark.parametrize("size", [1, 3, 3000])
async def test_only_what_is_relevant_passes_whatever_the_hubs_size(size, provider):
    texts = [REFUNDS, *OTHERS, *filler(size)][:size]
    asked = "Within how many days can a customer get a refund?"

    found, *others = await relevant(texts, [asked, *UNRELATED], provider)

    assert found == [REFUNDS]
    assert others == [[]] * len(UNRELATED)


async def test_a_tiny_hub_answers_to_its_topic_but_not_to_a_passing_word():
    queries = ["How do refunds work?", "Who painted the Sistine room?"]

    assert await relevant([REFUNDS, *OTHERS], queries) == [[REFUNDS], []]


@pytest.mark.slow
async def test_the_local_model_finds_a_paraphrase():
    texts = ["Staff get twenty-five days of paid holiday each year.", *OTHERS]

    assert await relevant(texts, ["How much vacation do employees have?"], "local") == [texts[:1]]


async def test_accents_case_and_scripts_without_spaces_match():
    texts = ["Le CAFÉ ferme à minuit.", "東京の事務所は九時に開きます。"]

    assert await relevant(texts, ["cafe minuit", "東京の事務所"]) == [texts[:1], texts[1:]]


def test_each_method_can_put_first_what_the_other_cannot_tell_apart():
    texts = ["red kite", "red fox", "grey seal"]
    ranker = Ranker([Lexicon({n: Bag.of(text)}) for n, text in enumerate(texts)])

    def order(query, *similarities):
        return [entry for entry, _ in ranker.rank(query, dict(enumerate(similarities)))]

    assert order("red", 0.2, 0.6, 0.2) == [1, 0, 2]
    assert order("seal", 0.3, 0.3, 0.3)[0] == 2
    assert order("fox") == [1]
