import asyncio
import logging
import socket

import pytest

from cerebrum.tools.base import ToolError
from cerebrum.tools.search import academic
from tests.support.search import DOI, PAGE, PREPRINT, TAVILY_KEY, SearchServer, feed

WEB_HIT = {"source": PAGE, "title": "Tides", "text": "The moon pulls."}


@pytest.fixture
def search(bench):
    with SearchServer() as search:
        bench.env |= search.env
        yield search


async def outage(calling):
    with pytest.raises(ToolError) as caught:
        await calling
    assert caught.value.code == "source_unavailable"
    return caught.value.message


async def test_searxng_gets_the_query_as_text(bench, search):
    assert await bench.call("web_search", query="!!g tides & format=csv") == [WEB_HIT]
    assert search.asked[0].fields == {"q": "g tides & format=csv", "format": "json"}
    bench.env["SEARXNG_URL"] += "/search/"
    search.answers["searxng"] = 200, {"results": [], "unresponsive_engines": []}
    assert await bench.call("web_search", query="nothing") == []


async def test_results_are_bounded(bench, search):
    pages = [{"url": f"{PAGE}/{n}", "title": None, "content": "\0x" * 9_000} for n in range(50)]
    search.answers["searxng"] = 200, {"results": pages}
    hits = await bench.call("web_search", query="long " * 500)
    assert len(hits) == 8 and len(hits[0]["text"]) < 1_600 and "\0" not in hits[0]["text"]
    assert len(search.asked[0].fields["q"]) <= 400


async def test_tavily_is_the_fallback_and_the_outage_is_reported(bench, search):
    bench.env["TAVILY_API_KEY"] = TAVILY_KEY
    search.answers["searxng"] = 502, "Bad gateway"
    notice, hit = await bench.call("web_search", query="tides")
    assert (notice["source"], notice["title"], hit) == ("", "SearXNG is unavailable", WEB_HIT)
    del bench.env["SEARXNG_URL"]
    assert await bench.call("web_search", query="tides") == [WEB_HIT]
    bench.env["TAVILY_API_KEY"] = "a-wrong-key"
    assert "Unauthorized" in await outage(bench.call("web_search", query="tides"))
    del bench.env["TAVILY_API_KEY"]
    with pytest.raises(ToolError, match="set SEARXNG_URL or TAVILY_API_KEY") as caught:
        await bench.call("web_search", query="tides")
    assert caught.value.code == "source_not_configured"


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ((403, "Forbidden"), "search.formats"),
        ((200, "<html>Sign in</html>"), "Sign in"),
        ((200, {"results": [{"link": PAGE}]}), "no URLs"),
        ((200, {"results": [], "unresponsive_engines": [["brave", "timeout"]]}), "brave"),
        ((None, None), "did not answer"),
    ],
)
async def test_an_outage_is_never_an_empty_list(bench, search, answer, said):
    search.answers["searxng"] = answer
    bench.timeout_s = 60 if answer[0] else 0.2
    assert said in await outage(bench.call("web_search", query="tides"))


async def test_an_unusable_address_is_an_outage(bench):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{unused.getsockname()[1]}"
        for url, said in {f"http://{place}": "no connection", place: "not an http"}.items():
            bench.env["SEARXNG_URL"] = url
            assert said in await outage(bench.call("web_search", query="tides"))


async def test_papers_come_from_both_services_and_the_key_stays_out_of_logs(bench, search, caplog):
    caplog.set_level(logging.DEBUG)
    bench.env["OPENALEX_API_KEY"] = "openalex-key"
    assert await bench.call("academic_search", query='Why "tides" AND (ti:moons)?') == [
        {"source": DOI, "title": "On tides", "text": "Tides rise and rise"},
        {"source": PREPRINT, "title": "Tidal locking", "text": "Moons lock."},
    ]
    asked = {each.service: each.fields for each in search.asked}
    assert asked["arxiv"]["search_query"] == "all:tides AND all:ti AND all:moons"
    assert asked["openalex"]["api_key"] == "openalex-key"
    assert "openalex-key" not in caplog.text


@pytest.mark.parametrize(
    "answer",
    [
        (503, "Down"),
        (200, "<html/>"),
        (200, feed(("http://arxiv.org/api/errors#bad", "Error", "malformed"))),
        (200, feed(total=12)),
    ],
)
async def test_one_academic_service_being_down_shows(bench, search, monkeypatch, answer):
    monkeypatch.setattr(academic, "ARXIV_PAUSE_S", 0)
    search.answers["arxiv"] = answer
    notice, paper = await bench.call("academic_search", query="tides")
    assert (notice["source"], notice["title"], paper["source"]) == ("", "arXiv is unavailable", DOI)
    search.answers["openalex"] = 200, {"results": []}
    assert "arXiv could not" in await outage(bench.call("academic_search", query="tides"))


async def test_a_search_times_out_rather_than_exceed_the_arxiv_rate_limit(
    bench, search, monkeypatch
):
    monkeypatch.setattr(academic, "ARXIV_PAUSE_S", 600)
    await bench.call("academic_search", query="tides")
    bench.timeout_s = 0.2
    later = (bench.call("academic_search", query="tides") for _ in range(3))
    for result in await asyncio.gather(*later, return_exceptions=True):
        assert "arXiv could not be searched" in str(result)
    assert [each.service for each in search.asked].count("arxiv") == 1
