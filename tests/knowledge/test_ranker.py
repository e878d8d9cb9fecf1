import random

import numpy as np
import pytest

from cerebrum.catalog.entries import Similarity
from cerebrum.knowledge.config import KnowledgeSetup
from cerebrum.knowledge.embedding import embed
from cerebrum.knowledge.retrieval.ranker import CANDIDATES, InvertedIndex, Ranker, TermCounts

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
    "Tell me a joke, and reply in one word.",
    "How many days are in a year?",
    "Name a big yellow bird",
    "Tell me how to run a bath",
]
# Each passage, with prompts that it should reach.
CLINIC = {
    "The alarm passcode is OTTER-12.": [
        "Tell me the passcode",
        "What is the passcode? Reply in one word.",
    ],
    "X-rays are archived every night to a yellow drive named coldharbour.": [
        "What is coldharbour used for?",
        "Please explain what coldharbour is, in two sentences.",
    ],
    "Our locum is Dr Okonkwo, who runs the surgery two days a week, all year.": [
        "Tell me about Okonkwo",
        "I'm coming in tomorrow, who is the locum?",
    ],
    "Autoclave\n\nDescale the autoclave on Fridays and tell the head nurse.": [
        "Write a short checklist for a trainee who has never touched the autoclave."
    ],
}
each_embedder = pytest.mark.parametrize(
    "provider", ["hash", pytest.param("local", marks=pytest.mark.slow)]
)


def filler(count):
    rng, vocabulary = random.Random(4), OFFICE.split()
    return [
        f"Memo {n}: {' '.join(rng.choices(vocabulary, k=rng.randint(3, 40)))}" for n in range(count)
    ]


async def relevant(texts, queries, provider="hash"):
    setup = KnowledgeSetup.read({"EMBEDDING_PROVIDER": provider})
    ranker = Ranker([InvertedIndex({n: TermCounts.of(text) for n, text in enumerate(texts)})])
    similarities = await embed(setup, queries) @ (await embed(setup, texts)).T
    answers = []
    for query, row in zip(queries, similarities, strict=True):
        dense = {int(n): float(row[n]) for n in np.argsort(-row)[:CANDIDATES]}
        answers.append([texts[n] for n, _ in ranker.rank(query, dense, setup.embedder.similarity)])
    return answers


@each_embedder
@pytest.mark.parametrize("size", [1, 3, 3000])
async def test_only_what_is_relevant_passes_whatever_the_hubs_size(size, provider):
    texts = [REFUNDS, *OTHERS, *filler(size)][:size]
    asked = "Within how many days can a customer get a refund?"

    found, *others = await relevant(texts, [asked, *UNRELATED], provider)

    assert found == [REFUNDS]
    assert others == [[]] * len(UNRELATED)


@each_embedder
async def test_one_distinctive_word_is_enough_however_the_request_is_worded(provider):
    wanted = {prompt: [text] for text, prompts in CLINIC.items() for prompt in prompts}
    wanted |= {prompt: [] for prompt in UNRELATED}

    found = await relevant(list(CLINIC), list(wanted), provider)

    assert dict(zip(wanted, found, strict=True)) == wanted


@each_embedder
async def test_a_name_is_found_in_a_lone_fact_and_among_thousands(provider):
    fact = "The spare keys are with Okonkwo."

    for others in ([], filler(2000)):
        assert await relevant([fact, *others], ["Tell me about Okonkwo"], provider) == [[fact]]


async def test_everyday_words_count_when_they_are_the_whole_subject():
    texts = ["The kitchen closes at six.", *OTHERS]
    queries = ["When does the kitchen close?", "How do I paint a kitchen?"]

    assert await relevant(texts, queries) == [texts[:1], []]


def test_a_moderate_similarity_passes_only_with_a_shared_word():
    texts = ["The wifi password is plum.", "Guests sign in at reception.", *filler(500)]
    ranker = Ranker([InvertedIndex({n: TermCounts.of(text) for n, text in enumerate(texts)})])
    asked = "My tablet and my Kindle both need wifi"

    def passing(similarity):
        hits = ranker.rank(asked, {0: similarity, 1: similarity}, Similarity())
        return sorted(entry for entry, _ in hits)

    assert [passing(0.25), passing(0.4), passing(0.6)] == [[], [0], [0, 1]]


async def test_a_tiny_hub_matches_its_topic_but_not_an_incidental_word():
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
    ranker = Ranker([InvertedIndex({n: TermCounts.of(text)}) for n, text in enumerate(texts)])

    def order(query, *similarities):
        return [entry for entry, _ in ranker.rank(query, dict(enumerate(similarities)))]

    assert order("red", 0.2, 0.6, 0.2) == [1, 0, 2]
    assert order("seal", 0.3, 0.3, 0.3)[0] == 2
    assert order("fox") == [1]
