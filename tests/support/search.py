"""SearXNG, Tavily, OpenAlex and arXiv, on one loopback server."""

import json
import time
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit
from xml.sax.saxutils import escape

from tests.support.provider import Handler, LoopbackServer

PAGE = "https://example.org/tides"
DOI = "https://doi.org/10.1234/tides"
PREPRINT = "http://arxiv.org/abs/2401.01234v2"
TAVILY_KEY = "tvly-stand-in-key"

_SERVICES = {
    ("GET", "/searxng/search"): "searxng",
    ("POST", "/tavily/search"): "tavily",
    ("GET", "/openalex/works"): "openalex",
    ("GET", "/arxiv/api/query"): "arxiv",
}


@dataclass
class SearchRequest:
    service: str
    fields: dict
    at: float


def feed(*papers, total=None):
    entries = "".join(
        f"<entry><id>{escape(url)}</id><title>{escape(title)}</title>"
        f"<summary>{escape(text)}</summary></entry>"
        for url, title, text in papers
    )
    return (
        '<feed xmlns="http://www.w3.org/2005/Atom" xmlns:o="http://a9.com/-/spec/opensearch/1.1/">'
        f"<o:totalResults>{total or len(papers)}</o:totalResults>{entries}</feed>"
    )


class SearchServer(LoopbackServer):
    """Set `answers[service]` to a status and a body. `env` sets up all but Tavily."""

    def __init__(self):
        super().__init__(_SearchHandler)
        self.asked = []
        pages = {"results": [{"url": PAGE, "title": "Tides", "content": "The moon pulls."}]}
        abstract = {"Tides": [0], "rise": [1, 3], "and": [2]}
        works = [{"doi": DOI, "title": "On tides", "abstract_inverted_index": abstract}]
        self.answers = {
            "searxng": (200, pages),
            "tavily": (200, pages),
            "openalex": (200, {"meta": {}, "results": works}),
            "arxiv": (200, feed((PREPRINT, "Tidal\n  locking", "Moons lock."))),
        }
        self.env = {f"{s.upper()}_URL": f"{self.url}/{s}" for s in _SERVICES.values()}


class _SearchHandler(Handler):
    def do_GET(self):
        url, body = urlsplit(self.path), self.read_body()
        if not (service := _SERVICES.get((self.command, url.path))):
            return self.reply(404, "Not found")
        fields = json.loads(body) if body else dict(parse_qsl(url.query))
        self.server.asked.append(SearchRequest(service, fields, time.monotonic()))
        if service == "tavily" and self.headers["authorization"] != f"Bearer {TAVILY_KEY}":
            return self.reply(401, {"detail": {"error": "Unauthorized"}})
        status, answer = self.server.answers[service]
        if status is None:
            return self.server.closing.wait()
        return self.reply(status, answer)

    do_POST = do_GET
