"""Deploying to Vercel, by its API or by a deploy hook."""

from __future__ import annotations

import asyncio
import re
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import quote, urlsplit

from pydantic import BaseModel

from cerebrum import secrets
from cerebrum.errors import CerebrumError, InputError
from cerebrum.settings import Environment
from cerebrum.text import clip, storable
from cerebrum.workspace.deployable import files_to_send

if TYPE_CHECKING:
    from cerebrum.tools.outside import Reply

POLL_S = 2.0
_API = "https://api.vercel.com"
_HOOK = "VERCEL_DEPLOY_HOOK_URL"
_META = "cerebrumKey"
_POST_S = 120
_GET_S = 20
_FIND_TRIES = 3
_FAILED = ("error", "canceled", "blocked", "deleted")


class Deployment(BaseModel, frozen=True):
    id: str
    url: str | None = None
    state: str
    """Vercel's, in lower case, or "triggered" for a hook's job. Only "ready" is live."""
    via: Literal["api", "hook"]
    since_ms: int = 0
    """When a hook was called: all that tells its deployment from that hook's earlier ones."""


class _Passing(Exception):
    """Asking again may work."""


def check_configured(env: Environment) -> None:
    via = _via(env)
    if via not in ("api", "hook"):
        raise InputError("invalid_config", "VERCEL_DEPLOY_VIA must be api or hook.")
    if not _get(env, "VERCEL_TOKEN" if via == "api" else _HOOK):
        needed = "VERCEL_TOKEN" if via == "api" else _HOOK
        needed = needed if _get(env, "VERCEL_DEPLOY_VIA") else f"VERCEL_TOKEN or {_HOOK}"
        raise InputError("invalid_config", f"To deploy, set {needed}.")
    for name in (_HOOK, "VERCEL_API_URL"):
        if (url := _get(env, name)) and not re.fullmatch(r"https?://[^\s/]+(/\S*)?", url):
            raise InputError("invalid_config", f"{name} must be a URL that starts with https://.")


async def trigger(env: Environment, name: str, root: Path, key: str) -> Deployment:
    """Start a deployment, with one request that is never repeated."""
    from cerebrum.tools.outside import NoAnswer

    check_configured(env)
    try:
        return await (_by_api(env, name, root, key) if _via(env) == "api" else _by_hook(env))
    except NoAnswer as error:
        raise _not_started(str(error), maybe=error.sent) from None


async def find(env: Environment, key: str) -> Deployment | None:
    """The deployment that `trigger` made with this key. None does not prove that it made none."""
    for _ in range(_FIND_TRIES if _via(env) == "api" else 0):
        try:
            listed = await _listed(env, _META, key)
            return _deployment(listed[0], "api") if listed else None
        except _Passing:
            await asyncio.sleep(POLL_S)
        except CerebrumError:
            break
    return None


async def follow(env: Environment, deployment: Deployment, timeout_s: float) -> Deployment:
    """The deployment once it is ready, or a hook's as it is if there is no token to ask with."""
    if deployment.via == "hook" and not _get(env, "VERCEL_TOKEN"):
        return deployment
    said: dict[str, Any] = {}
    trouble = ""
    try:
        async with asyncio.timeout(timeout_s):
            while deployment.state not in ("ready", *_FAILED):
                try:
                    said, trouble = await _look(env, deployment), ""
                    deployment = _deployment(said, deployment.via)
                except _Passing as error:
                    trouble = f" The last look failed: {error}."
                if deployment.state not in ("ready", *_FAILED):
                    await asyncio.sleep(POLL_S)
    except TimeoutError:
        message = f"was still {deployment.state} after {timeout_s:g} s, and may yet go live"
        raise _failed(f"The deployment {deployment.id} {message}.{trouble}") from None
    if deployment.state != "ready":
        why = clip(str(said.get("errorMessage") or "see its log on Vercel"), 500)
        raise _failed(f"The deployment {deployment.id} ended as {deployment.state}: {why}")
    return deployment


async def _by_api(env: Environment, name: str, root: Path, key: str) -> Deployment:
    project = _get(env, "VERCEL_PROJECT")
    body = {
        "name": re.sub(r"[^a-z0-9_]+", "-", (project or name).lower())[:100].strip("-") or "app",
        "project": project,
        "target": _get(env, "VERCEL_TARGET"),
        "meta": {_META: key},
        "files": await asyncio.to_thread(files_to_send, root),
    }
    query = {"forceNew": "1", "skipAutoDetectionConfirmation": "1"}
    reply = await _ask(env, "/v13/deployments", query, {k: v for k, v in body.items() if v})
    if not reply.ok or not reply.fields().get("id"):
        raise _not_started(f"it answered {reply.summary}", maybe=not 300 <= reply.status < 500)
    return _deployment(reply.fields(), "api")


async def _by_hook(env: Environment) -> Deployment:
    from cerebrum.tools.outside import request

    secrets.remember(_get(env, _HOOK))
    now_ms = int(time.time() * 1000)
    reply = await request("POST", _get(env, _HOOK), _POST_S)
    if not reply.ok:  # the body may quote the URL
        maybe = reply.status >= 500
        raise _not_started(f"the deploy hook answered HTTP {reply.status}", maybe=maybe)
    job = reply.fields().get("job")
    job = job if isinstance(job, dict) else {}
    since_ms = job["createdAt"] if isinstance(job.get("createdAt"), int) else now_ms
    return Deployment(id=str(job.get("id", "")), state="triggered", via="hook", since_ms=since_ms)


async def _look(env: Environment, deployment: Deployment) -> dict[str, Any]:
    if deployment.state != "triggered":
        return await _read(env, f"/v13/deployments/{quote(deployment.id, safe='')}", {})
    *_, project, hook = ("", "", *urlsplit(_get(env, _HOOK)).path.strip("/").split("/"))
    secrets.remember(hook)
    since = deployment.since_ms
    listed = await _listed(env, "deployHookId", hook, projectId=project, since=str(since - 1))
    later = sorted((item for item in listed if _created(item) >= since), key=_created)
    if not later:
        raise _Passing("Vercel lists no deployment from the hook")
    return later[0]


async def _listed(env: Environment, meta: str, value: str, **query: str) -> list[dict[str, Any]]:
    found = await _read(env, "/v6/deployments", {f"meta-{meta}": value, "limit": "100", **query})
    try:
        return [
            item for item in found["deployments"] if (item.get("meta") or {}).get(meta) == value
        ]
    except (KeyError, TypeError, AttributeError):
        raise _Passing("Vercel's answer is not a list of deployments") from None


async def _read(env: Environment, path: str, query: dict[str, str]) -> dict[str, Any]:
    from cerebrum.tools.outside import NoAnswer

    try:
        reply = await _ask(env, path, query)
    except NoAnswer as error:
        raise _Passing(str(error)) from None
    if reply.status in (401, 403):
        advice = "Check VERCEL_TOKEN and VERCEL_TEAM_ID. The deployment may yet go live."
        raise _failed(f"Vercel will not show the deployment: {reply.summary}. {advice}")
    if not reply.ok:
        raise _Passing(reply.summary)
    return reply.fields()


async def _ask(env: Environment, path: str, query: dict[str, str], body: Any = None) -> Reply:
    from cerebrum.tools.outside import bearer, request

    if team := _get(env, "VERCEL_TEAM_ID"):
        query = query | {"teamId": team}
    url = (_get(env, "VERCEL_API_URL") or _API).rstrip("/") + path
    method, timeout_s = ("POST", _POST_S) if body else ("GET", _GET_S)
    headers = bearer(_get(env, "VERCEL_TOKEN"))
    return await request(method, url, timeout_s, params=query, headers=headers, json=body)


def _deployment(said: dict[str, Any], via: Literal["api", "hook"]) -> Deployment:
    if not (identifier := said.get("id") or said.get("uid")):
        raise _Passing("Vercel's answer is not a deployment")
    state = str(said.get("readyState") or said.get("state") or "queued").lower()
    url = f"https://{str(said['url']).removeprefix('https://')}" if said.get("url") else None
    return Deployment(id=str(identifier), url=url, state=state, via=via)


def _created(item: dict[str, Any]) -> int:
    created = item.get("createdAt") or item.get("created")
    return created if isinstance(created, int) else 0


def _via(env: Environment) -> str:
    return _get(env, "VERCEL_DEPLOY_VIA") or ("api" if _get(env, "VERCEL_TOKEN") else "hook")


def _get(env: Environment, name: str) -> str:
    return env.get(name, "").strip()


def _not_started(why: str, *, maybe: bool) -> CerebrumError:
    outcome = "It may have deployed: look before you try again" if maybe else "Nothing was deployed"
    return _failed(f"Vercel did not accept the deployment: {why}. {outcome}.")


def _failed(message: str) -> CerebrumError:
    return CerebrumError("deploy_failed", storable(secrets.redact(message)))
