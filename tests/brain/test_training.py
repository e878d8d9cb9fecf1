"""Matching and promotion, called directly. Unless marked slow, the embedder sees only words."""

import random
import subprocess
import sys
from pathlib import Path

import pytest

from cerebrum.brain.examples import Example, fingerprints, from_reward, merge_examples
from cerebrum.brain.router.matcher import SemanticMatcher, pack_model
from cerebrum.brain.store.checkpoints import Checkpoint
from cerebrum.brain.training.model import fit_registry, texts_to_embed
from cerebrum.brain.training.promotion import evaluate_candidate
from cerebrum.knowledge.config import KnowledgeSetup
from cerebrum.knowledge.embedding import embed
from tests.brain.small_registries import REGISTRIES, entries_of, entry, registry

HASH = KnowledgeSetup.read({"EMBEDDING_PROVIDER": "hash"})


def requests(topic, count, words=range(6), seed=0):
    rng = random.Random(f"{topic} {seed}")
    return [" ".join(f"t{topic}w{n}" for n in rng.sample(words, 4)) for _ in range(count)]


def topics(count):
    return registry([entry(f"c{n}", anchors=requests(n, 6)) for n in range(count)])


async def vectors(known, taught=(), setup=HASH):
    texts = texts_to_embed(known, taught)
    return dict(zip(texts, await embed(setup, texts), strict=True))


async def answers(known, texts, checkpoint=None, setup=HASH):
    matcher = SemanticMatcher(
        known, fit_registry(known, await vectors(known, setup=setup)), checkpoint
    )
    matches = matcher.match(texts, await embed(setup, texts))
    words = [word for match in matches for word in match.words()]
    by_word = dict(zip(words, await embed(setup, words), strict=True)) if words else {}
    return [match.choose(by_word).capability for match in matches]


async def evaluate(known, taught, live=()):
    return evaluate_candidate(known, live, taught, await vectors(known, [*live, *taught]))


async def learned(known, taught):
    model = (await evaluate(known, taught)).model
    parts = (model.capabilities, fingerprints(known), pack_model(model), model.threshold)
    return Checkpoint(HASH.stamp, *parts, taught, 0)


def new_wordings(size, count=20, shift=0):
    return [
        Example(text, f"c{(n + shift) % size}")
        for n in range(size)
        for text in requests(n, count, range(10, 16))
    ]


@pytest.mark.parametrize("size", [1, 5, 40, pytest.param(1_500, marks=pytest.mark.slow)])
async def test_the_threshold_suits_any_size_of_registry(size):
    own = [f"{requests(n % size, 1, seed=n + 1)[0]} please" for n in range(40)]
    off_topic = [requests(9_000 + n, 1)[0] for n in range(40)]

    given = await answers(topics(size), own + off_topic)

    assert given[:40] == [f"c{n % size}" for n in range(40)]
    assert given[40:].count(None) >= 38  # among so many words, two directions can be close


@pytest.mark.slow
@pytest.mark.parametrize("anchors", [0, 2, 4])
@pytest.mark.parametrize("name", REGISTRIES)
async def test_the_real_embedder_suits_five_entries(name, anchors):
    written, off_topic = REGISTRIES[name]
    own = {text: label for label, (*_, texts) in written.items() for text in texts}
    # With no anchor that is a question, the near-miss checks decline any question to an action.
    unchecked = {} if anchors else {"strict": False}
    known = registry([each | unchecked for each in entries_of(written, anchors)])

    given = await answers(known, [*own, *off_topic], setup=KnowledgeSetup.read({}))

    assert sum(map(lambda a, b: a == b, given, own.values())) >= 0.75 * len(own)
    assert given[len(own) :].count(None) >= 0.8 * len(off_topic)


async def test_learning_reaches_wordings_that_were_not_taught():
    texts = [requests(n, 1, range(10, 16), seed=1)[0] + " now" for n in range(3)]
    checkpoint = await learned(topics(3), new_wordings(3))

    assert await answers(topics(3), texts) == [None] * 3
    assert await answers(topics(3), texts, checkpoint) == ["c0", "c1", "c2"]


async def test_a_checkpoint_lets_capabilities_come_and_go():
    checkpoint = await learned(topics(3), new_wordings(3))
    later = registry([c.model_dump() for c in topics(4).capabilities[1:]])
    texts = [new_wordings(3)[0].text, new_wordings(3)[-1].text, "t3w0 t3w1 t3w2 t3w3 t3w4"]

    assert await answers(later, texts, checkpoint) == [None, "c2", "c3"]


async def test_what_was_taught_word_for_word_holds():
    one, two, three = (f"t{n}w0 t{n}w1 t{n}w2 t{n}w3 t{n}w4" for n in range(3))
    taught = [Example(one, "c1"), from_reward(two, "c1", 0), Example(three, None)]
    checkpoint = await learned(topics(3), [*new_wordings(3), *taught])

    assert await answers(topics(3), [f"{one.upper()}?", two, three], checkpoint) == [
        "c1",
        None,
        None,
    ]


async def test_promotion_accepts_labels_of_which_a_tenth_are_wrong():
    taught = new_wordings(5, 40)
    taught[::10] = new_wordings(5, 40, shift=1)[::10]

    outcome = await evaluate(topics(5), merge_examples(taught))

    assert outcome.model
    assert outcome.accuracy > outcome.previous_accuracy + 0.3


def among_anchors(size, count):
    return [Example(f"{t} x", f"c{n}") for n in range(size) for t in requests(n, count, seed=2)]


@pytest.mark.parametrize(("shift", "weight"), [(1, 1), (0, -1)])
async def test_mislabelled_rewards_do_not_change_the_matrix(shift, weight):
    good = merge_examples(among_anchors(5, 8))
    errors = [Example(f"t{n}w0 t{n}w1 t{n}w2", f"c{n + shift}", weight) for n in range(4)]

    clean, noisy = await evaluate(topics(5), good), await evaluate(topics(5), good + errors)

    assert clean.warning is None
    assert "4, such as 't0w0 t0w1 t0w2'" in noisy.warning
    assert (noisy.model.rows == clean.model.rows).all()


async def test_corrections_that_agree_with_each_other_are_not_noise():
    texts = {f"t{n}w0 t{n}w1 t{n}w2 t{n}w3 t{n}w4 also{n}": f"c{n + 1}" for n in range(4)}
    corrections = [Example(text + end, c) for text, c in texts.items() for end in ("", " please")]

    outcome = await evaluate(topics(5), merge_examples([*among_anchors(5, 8), *corrections]))

    assert outcome.model
    assert outcome.warning is None


async def test_promotion_rejects_labels_given_at_random():
    rng = random.Random(0)
    shuffled = [Example(text, f"c{rng.randrange(5)}") for text, *_ in among_anchors(5, 60)]

    assert (await evaluate(topics(5), merge_examples(shuffled))).model is None


@pytest.mark.parametrize("count", [5, 100])
async def test_promotion_rejects_labels_that_contradict_the_anchors(count):
    swapped = [Example(t, f"c{1 - n}") for n in (0, 1) for t in requests(n, count, seed=1)]

    outcome = await evaluate(topics(2), merge_examples(swapped))

    assert outcome.model is None
    assert "held-out" in outcome.rejection


async def test_a_correction_that_costs_a_held_out_example_leaves_the_matrix_alone():
    known = registry([*entries_of(REGISTRIES["operations"][0]), entry("show")])

    outcome = await evaluate(known, [from_reward("violins", None, 0), Example("violins", "disk")])

    assert "word for word" in outcome.warning
    assert (outcome.model.rows == fit_registry(known, await vectors(known)).rows).all()


async def test_an_automatic_training_needs_a_gain_and_a_repeated_correction_is_one():
    async def is_promoted(rewards):
        known, taught = topics(3), merge_examples(rewards)
        return bool(
            evaluate_candidate(known, [], taught, await vectors(known, taught), rewards).model
        )

    assert await is_promoted(new_wordings(3))
    assert not await is_promoted(among_anchors(3, 10))
    assert not await is_promoted([Example("violins", "c1")])
    assert await is_promoted([Example("violins", "c1")] * 3)


async def after_outcomes(texts, *weights):
    outcomes = [Example(text, "c0", weight, True) for text in texts for weight in weights]
    return await answers(topics(3), texts, await learned(topics(3), merge_examples(outcomes)))


async def test_an_often_rejected_request_is_declined_and_not_given_to_the_next_nearest():
    assert await after_outcomes(["t0w0 t0w1 t0w2 t0w3 t1w0 t1w1 t1w2"], *[-0.8] * 3) == [None]
    assert await after_outcomes(["t0w0 t0w1 t0w2 t0w3 t0w4"], *[-0.4] * 5) == [None]


async def test_a_few_bad_outcomes_leave_a_right_route_alone():
    typical = [" ".join(f"t0w{n}" for n in range(6) if n != left) for left in range(6)]

    assert await after_outcomes(typical, -0.8, -0.8) == ["c0"] * 6
    assert await after_outcomes(typical, 0.8, 0.8, *[-0.8] * 3) == ["c0"] * 6
    assert await after_outcomes(requests(0, 6), *[-0.8] * 9) == ["c0"] * 6  # Its anchors.


def test_an_outcome_never_replaces_what_a_person_said():
    said = Example("a", "x")
    outcomes = [Example("a", "x", -0.8, True), Example("a", "y", 0.4, True)]

    assert merge_examples([said, *outcomes]) == merge_examples([outcomes[1], said]) == [said]


def test_the_later_example_of_a_text_wins():
    said = [Example("a", "x"), from_reward("A.", "y", -1), Example("a", "z"), Example("b", "x")]

    assert merge_examples([*said, from_reward("b", "x", 0.5)]) == [Example("A.", "y", -1), said[2]]


@pytest.mark.skipif(not Path("/proc/self/autogroup").exists(), reason="no scheduling by session")
def test_a_long_training_lowers_its_own_session_for_a_while_and_nobody_elses():
    script = """if True:
        import subprocess, sys, time
        from cerebrum.brain.cpu_limits import low_priority as lowered
        def niceness(): return open("/proc/self/autogroup").read().split()[-1]
        member = "from cerebrum.brain.cpu_limits import low_priority as g; c = g(); c.__enter__(); "
        subprocess.run([sys.executable, "-c", member + "import os; os._exit(0)"], check=True)
        print(niceness())
        with lowered():
            print(niceness())
            time.sleep(0.2)
        print(niceness())
    """
    said = subprocess.check_output([sys.executable, "-c", script], start_new_session=True)

    assert said.split() == [b"0", b"10", b"0"]
