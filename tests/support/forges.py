"""Stand-ins for GitHub Enterprise and GitLab, with git's own HTTP server behind them.

`tests/integrations/forges/test_api_descriptions.py` compares them with the real APIs.
"""

import base64
import os
import re
import subprocess
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import yaml

from tests.support.projects import commit, git
from tests.support.service import Reply, Service

TOKEN = "forge-0123456789-token"
READ_TOKEN = "forge-0123456789-reads"
BOT, WRITER, STRANGER = "bot", "ana", "mallory"
_NOT_FOUND = Reply(404, {"message": "Not Found"})


@contextmanager
def configured(engine, forge, token=TOKEN, **keys):
    """List the forge in the engine's tools.yaml, and give the worker its token."""
    file = engine.config / "tools.yaml"
    file.write_text(
        yaml.safe_dump({"forges": {"f": {"kind": forge.kind, "url": forge.url, **keys}}})
    )
    try:
        with engine.exporting(**{f"{forge.kind.upper()}_TOKEN": token}):
            yield
    finally:
        file.unlink()


class StandInForge(Service):
    """One private repository. `on` overrides a route, and `serve` is what the forge would do."""

    kind = path = api = ""

    def __init__(self, folder):
        super().__init__()
        self.root, self.clone = folder / "served", folder / "clone"
        self.bare, self.repo = self.root / f"{self.path}.git", f"{self.url}/{self.path}.git"
        self.pulls, self.notes, self.exchanges = [], [], []
        self._writing = threading.Lock()
        self.bare.mkdir(parents=True)
        self.clone.mkdir()
        git(self.bare, "init", "-q", "--bare", "-b", "main")
        self.push({"README.md": "Shop\n"}, "main")
        self.on("*", self.serve)

    def push(self, files, branch):
        """Commit on the branch as a person would, and return the commit."""
        if branch in self.branches:
            git(self.clone, "fetch", "-q", str(self.bare), branch)
            git(self.clone, "checkout", "-q", "FETCH_HEAD")
        made = commit(self.clone, files)
        git(self.clone, "push", "-q", str(self.bare), f"HEAD:refs/heads/{branch}")
        return made

    @property
    def branches(self):
        rows = git(self.bare, "for-each-ref", "--format=%(refname:short) %(objectname)")
        return dict(row.split() for row in rows.splitlines())

    def comment(self, author, body, number=1, **more):
        at = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=len(self.notes))
        note = {"author": author, "body": body, "number": number, "at": at.isoformat(), **more}
        self.notes.append(note)
        return note

    def then(self, reply):
        """Return an answer that does what was asked, and then gives this reply instead."""
        return lambda request: (self.serve(request), reply)[1]

    def serve(self, request):
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        token = base64.b64decode(given).decode().partition(":")[2] if scheme == "Basic" else given
        if token not in (TOKEN, READ_TOKEN):
            return Reply(401, {"message": "Bad credentials"})
        if token == READ_TOKEN and "git-receive-pack" in request.target:
            return Reply(403, "Write access to repository not granted.")
        if not request.path.startswith(self.api):
            return self._serve_git(request)
        with self._writing:
            reply = self._serve_api(request, f"{request.method} {request.path[len(self.api) :]}")
        self.exchanges.append((request, reply))
        return reply

    def _open(self, head, base, title, body):
        if any(pull["head"] == head and pull["state"] == "open" for pull in self.pulls):
            return None
        assert {head, base} <= self.branches.keys()
        pull = {"head": head, "base": base, "title": title, "body": body, "state": "open"}
        self.pulls.append(pull | {"number": len(self.pulls) + 1})
        return self.pulls[-1]

    def _page(self, request, items):
        """Pages are tiny, so that every list of more than two needs a second."""
        start = 2 * (int(request.query["page"][0]) - 1)
        more = {"link": '<http://127.0.0.1:1/next>; rel="next"'} if items[start + 2 :] else {}
        return Reply(200, items[start : start + 2], more)

    def _serve_git(self, request):
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("git-protocol", ""),
            "REMOTE_USER": BOT,
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": request.target.partition("?")[2],
            "CONTENT_TYPE": request.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
        }
        done = subprocess.run(
            ["git", "http-backend"], env=env, input=request.body, capture_output=True, check=False
        )
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.lower().split(": ", 1) for line in head.decode().splitlines())
        return Reply(int(headers.pop("status", "200")[:3]), body, headers)


class GitHub(StandInForge):
    kind, path, api = "github", "acme/shop", "/api/v3/repos/acme/shop"
    create, add_comment = f"POST {api}/pulls", f"POST {api}/issues/*/comments"

    def _serve_api(self, request, route):
        number = int(next(iter(re.findall(r"\d+", route)), 0))
        notes = [note for note in self.notes if note["number"] == number]
        match re.sub(r"\d+", "N", route):
            case "GET ":
                return Reply(200, {"default_branch": "main", "archived": False})
            case "GET /pulls":
                pulls = [p for p in self.pulls if [f"acme:{p['head']}"] == request.query["head"]]
                return self._page(request, list(map(self._pull, pulls)))
            case "GET /pulls/N":
                return Reply(200, self._pull(self.pulls[number - 1]))
            case "POST /pulls":
                if pull := self._open(**request.json):
                    return Reply(201, self._pull(pull))
                return Reply(422, {"message": "Validation Failed"})
            case "POST /issues/N/comments":
                return Reply(201, self._note(self.comment(BOT, request.json["body"], number)))
            case "GET /issues/N/comments":
                notes = [note for note in notes if not note.keys() & {"path", "review"}]
            case "GET /pulls/N/comments":
                notes = [note for note in notes if "path" in note]
            case "GET /pulls/N/reviews":
                notes = [note for note in notes if "review" in note]
            case _:
                return _NOT_FOUND
        return self._page(request, list(map(self._note, notes)))

    def _pull(self, pull):
        repo, head = {"full_name": self.path}, pull["head"]
        return {
            "number": pull["number"],
            "html_url": f"{self.url}/{self.path}/pull/{pull['number']}",
            "state": "open" if pull["state"] == "open" else "closed",
            "merged_at": "2026-01-02T00:00:00Z" if pull["state"] == "merged" else None,
            "body": pull["body"],
            "base": {"ref": pull["base"], "repo": repo},
            "head": {
                "ref": head,
                "label": f"acme:{head}",
                "sha": self.branches[head],
                "repo": repo,
            },
        }

    def _note(self, note):
        role = "NONE" if note["author"] == STRANGER else "COLLABORATOR"
        fields = {"id": 1, "user": {"login": note["author"]}, "author_association": role}
        fields |= {key: note[key] for key in ("body", "path", "line") if key in note}
        if "review" in note:
            return fields | {"state": "CHANGES_REQUESTED", "submitted_at": note["at"]}
        return fields | {"created_at": note["at"]}


class GitLab(StandInForge):
    kind, path = "gitlab", "acme/web/shop"
    api = f"/api/v4/projects/{quote(path, safe='')}"
    create, add_comment = f"POST {api}/merge_requests", f"POST {api}/merge_requests/*/notes"
    _USERS = (STRANGER, BOT, WRITER)

    def _serve_api(self, request, route):
        number = int(next(iter(re.findall(r"\d+", route)), 0))
        match re.sub(r"\d+", "N", route):
            case "GET ":
                return Reply(200, {"default_branch": "main", "archived": False})
            case "GET /merge_requests":
                pulls = [p for p in self.pulls if [p["head"]] == request.query["source_branch"]]
                return self._page(request, list(map(self._pull, pulls)))
            case "GET /merge_requests/N":
                return Reply(200, self._pull(self.pulls[number - 1]))
            case "POST /merge_requests":
                keys = ("source_branch", "target_branch", "title", "description")
                if pull := self._open(*map(request.json.get, keys)):
                    return Reply(201, self._pull(pull))
                return Reply(409, {"message": ["Another open merge request already exists"]})
            case "POST /merge_requests/N/notes":
                return Reply(201, self._note(self.comment(BOT, request.json["body"], number)))
            case "GET /merge_requests/N/notes":
                notes = [self._note(note) for note in self.notes if note["number"] == number]
                return self._page(request, notes[::-1])
            case "GET /members/all/N" if self._USERS[number] != STRANGER:
                return Reply(200, {"access_level": 30})
        return _NOT_FOUND

    def _pull(self, pull):
        return {
            "iid": pull["number"],
            "web_url": f"{self.url}/{self.path}/-/merge_requests/{pull['number']}",
            "state": pull["state"].replace("open", "opened"),
            "description": pull["body"],
            "sha": self.branches[pull["head"]],
            "source_branch": pull["head"],
            "target_branch": pull["base"],
            "source_project_id": 7,
            "target_project_id": 7,
        }

    def _note(self, note):
        author = {"id": self._USERS.index(note["author"]), "username": note["author"]}
        fields = {"author": author, "body": note["body"], "created_at": note["at"], "system": False}
        fields |= {
            key: note[key] for key in ("resolved", "internal", "confidential") if key in note
        }
        position = "path" in note and {"new_path": note["path"], "new_line": note["line"]}
        return fields | ({"position": position} if position else {})
