"""The `citations` verifier, which checks that an output cites only retrieved sources."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from cerebrum.plugins.api import NoJson, Subject, Verifier, VerifierResult
from cerebrum.plugins.params import param_problems, raise_if_any
from cerebrum.util.text import clip
from cerebrum.util.values import preview
from cerebrum.verifiers.citation_parser import ARXIV_ID, FIELDS, CitationParser, trim_address

_ARXIV = re.compile(
    r"(?:(?:export\.)?arxiv\.org/(?:abs|pdf|html)/|arxiv:? ?|(?:doi\.org/)?10\.48550/arxiv\.)?"
    rf"{ARXIV_ID}(?:\.pdf)?"
)
_DOI = re.compile(r"(?:(?:dx\.)?doi\.org/|doi: ?)?(10\.\d{4,9}/.+)")
_URL = re.compile(r"https?://|www\.", re.IGNORECASE)
_TRACKING = re.compile(r"utm_.*|fbclid|gclid")
_MAX_LISTED = 20


class CitationsVerifier(Verifier):
    """Passes if the output cites at least `min` sources, and the job retrieved every one."""

    name = "citations"
    reads_workspace = False
    reads_sources = True

    def check_params(self, params: dict[str, Any]) -> list[str]:
        problems = param_problems(params, min=object, from_prompt=bool)
        if type(value := params.get("min", 1)) is not int or value < 0:
            problems.append(f"the param `min` must be a whole number from 0, not {preview(value)}")
        return problems

    def verify(self, subject: Subject) -> VerifierResult:
        raise_if_any(self.check_params(subject.params))
        retrieved = _RetrievedSources(subject.sources)
        parser = CitationParser(lambda text: retrieved.match(text) is not None)
        parser.parse(_citable_content(subject))
        matches = {source: retrieved.match(source) for source in parser.sources}
        valid = len(set(matches.values()) - {None})
        prompt = subject.prompt if subject.params.get("from_prompt") else ""
        unknown = (s for s, hit in matches.items() if not (hit or _in_prompt(s, prompt)))
        findings = [f"{clip(source, 300)} was not retrieved" for source in unknown]
        dangling = dict.fromkeys(marker for marker in parser.markers if marker not in parser.labels)
        findings += [f"[{marker}] has no entry in a list of sources" for marker in dangling]
        if not findings and valid < (minimum := subject.params.get("min", 1)):
            findings = [f"{valid} retrieved sources are cited, and at least {minimum} must be"]
        if not findings:
            return VerifierResult(passed=True, message=f"Sources cited, all retrieved: {valid}.")
        message = f"{'; '.join(findings[:_MAX_LISTED])}. {_advice(subject.sources)}"
        score = valid / (valid + len(findings))
        return VerifierResult(passed=False, score=score, message=message, findings=findings)


class _RetrievedSources:
    def __init__(self, sources: Iterable[str]) -> None:
        self._by_spelling: dict[str, str] = {}
        for source in filter(None, sources):
            key = _source_key(source)
            self._by_spelling[key] = key
            if not _URL.match(source) and not key.startswith("doi:"):
                # A file may be cited by the end of its path.
                for slash in re.finditer("/", key):
                    self._by_spelling.setdefault(key[slash.end() :], key)

    def match(self, text: str) -> str | None:
        return self._by_spelling.get(_source_key(text)) if text else None


def _in_prompt(source: str, prompt: str) -> bool:
    return bool(source := source.rstrip("/")) and source in prompt


def _source_key(source: str) -> str:
    """Return a key that is equal for all spellings of one source."""
    source = trim_address(source.strip())
    if _URL.match(source):
        with suppress(ValueError):
            return _url_key(source)
    if paper := _paper_key(source):
        return paper
    path = unquote(source).removeprefix("file://").removeprefix("./")
    return re.sub(r"(\.\w+)(?:#[^/]*|:\d+(?:-\d+)?)$", r"\1", path)


def _url_key(url: str) -> str:
    parts = urlsplit(url if url.lower().startswith("http") else f"//{url}")
    port = "" if parts.port in (None, 80, 443) else f":{parts.port}"
    base = f"{(parts.hostname or '').removeprefix('www.')}{port}{unquote(parts.path).rstrip('/')}"
    pairs = parse_qsl(parts.query, keep_blank_values=True)
    query = urlencode(sorted(pair for pair in pairs if not _TRACKING.fullmatch(pair[0])))
    route = parts.fragment if parts.fragment.startswith(("/", "!")) else ""
    return _paper_key(base) or f"//{base}?{query}#{route}"


def _paper_key(text: str) -> str | None:
    if match := _ARXIV.fullmatch(text.lower()):
        return f"arxiv:{match[1]}"
    match = _DOI.fullmatch(text.lower())
    return f"doi:{match[1]}" if match else None


def _citable_content(subject: Subject) -> Any:
    """Return JSON output as data. Return other output as text, with any sources in its JSON."""
    if not isinstance(subject.output, str):
        return subject.output
    with suppress(NoJson):
        if isinstance(data := subject.json(), dict):
            bare = re.sub(r"^```\w*|```$", "", subject.output.strip())
            with suppress(ValueError):
                return json.loads(bare)
            return [subject.output, {key: data[key] for key in FIELDS if key in data}]
    return subject.output


def _advice(sources: list[str]) -> str:
    known = [clip(source, 200) for source in dict.fromkeys(filter(None, sources))]
    if not known:
        return "This job has retrieved nothing, so there is nothing to cite."
    more = f", and {len(known) - _MAX_LISTED} more" if len(known) > _MAX_LISTED else ""
    return f"Cite only these, each in square brackets: {', '.join(known[:_MAX_LISTED])}{more}"
