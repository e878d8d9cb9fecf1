import shutil
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context

import pytest

from tests.limits.capped import run_capped
from tests.limits.table import FLOODS, LIMITS
from tests.support.docs import page

CPU_S, SLOW_CPU_S = 10, 60


@pytest.fixture(scope="module")
def children():
    """One child serves every row, until a cap kills it."""
    pools = []
    yield pools
    for pool in pools:
        pool.shutdown()


@pytest.fixture
def attempt(children, tmp_path):
    def run(name, size=None, seconds=CPU_S):
        if not children:
            children.append(ProcessPoolExecutor(1, get_context("spawn")))
        try:
            return children[0].submit(run_capped, tmp_path, name, size, seconds).result()
        except BrokenProcessPool:
            children.pop().shutdown()
            pytest.fail(f"It was killed, as it is after {seconds} s of processor time.")

    yield run
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.slow] * row.slow) for name, row in LIMITS.items()],
)
def test_the_edge_works_and_one_more_is_refused_by_name(attempt, name):
    limit = LIMITS[name]
    # One more may show only after all the rest is read, so both get the same time.
    seconds = SLOW_CPU_S if limit.slow else CPU_S

    assert attempt(name, limit.edge, seconds) is None
    assert limit.error in (attempt(name, limit.edge + 1, seconds) or "It was accepted.")


@pytest.mark.slow
@pytest.mark.parametrize("name", FLOODS)
def test_a_flood_is_refused_within_the_caps(attempt, name):
    assert FLOODS[name][1] in attempt(name)


def test_the_docs_give_the_same_figures():
    documented = {limit.documented for limit in LIMITS.values() if limit.documented}
    pages = {name: " ".join(page(name).read_text().split()) for name, _ in documented}

    assert [(name, words) for name, words in documented if words not in pages[name]] == []
