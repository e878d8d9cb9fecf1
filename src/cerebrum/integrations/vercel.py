"""Deployment to Vercel, through its API or a deploy hook."""

from __future__ import annotations

import asyncio
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import quote, urlsplit

from pydantic import BaseModel

from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.settings import Environment
from cerebrum.util import secrets
from cerebrum.util.text import clip, storable
from cerebrum.workspace.deploy_files import files_to_send

if TYPE_CHECKING:
    from cerebrum.tools.http_requests import HttpReply

POLL_S = 2.0
_API = "https://api.vercel.com"
_HOOK = "VERCEL_DEPLOY_HOOK_URL"
_META = "cerebrumKey"
_TIMEOUT_S = {"POST": 120, "GET": 20}
_FIND_TRIES = 3
_FINAL_STATES = ("ready", "error", "canceled", "blocked", "deleted")


class Deployment(BaseModel, frozen=True):
    id: str
    url: str | None = None
    state: str
    """Vercel's state in lower case, or "triggered" for a hook's job. Only "ready" is live."""
    via: Literal["api", "hook"]
    since_ms: int = 0
    """When the hook was called. Only this separates its deployment from the hook's earlier ones."""


class Destination(BaseModel, frozen=True):
    """Where the settings send a deployment. It holds no secret."""

    via: str
    project: str
    team: str
    target: str


class _TransientVercelError(Exception):
    """A read from Vercel failed in a way that a retry may fix."""


def check_configured(env: Environment) -> None:
    via = _deploy_method(env)
    if via not in ("api", "hook"):
        raise InputError(ErrorCode.INVALID_CONFIG, "VERCEL_DEPLOY_VIA must be api or hook.")
    required = "VERCEL_TOKEN" if via == "api" else _HOOK
    if not _setting(env, required):
        required = required if _setting(env, "VERCEL_DEPLOY_VIA") else f"VERCEL_TOKEN or {_HOOK}"
        raise InputError(ErrorCode.INVALID_CONFIG, f"To deploy, set {required}.")
    for name in (_HOOK, "VERCEL_API_URL"):
        if (url := _setting(env, name)) and not re.fullmatch(r"https?://[^\s/]+(/\S*)?", url):
            raise InputError(
                ErrorCode.INVALID_CONFIG, f"{name} must be a URL that starts with https://."
            )


def destination(env: Environment, name: str) -> Destination:
    """Return where `trigger` would deploy the project with this name."""
    check_configured(env)
    via, team = _deploy_method(env), _setting(env, "VERCEL_TEAM_ID")
    if via == "hook":
        project = _hook_ids(env)[0]
        return Destination(
            via=via, project=project * project.startswith("prj_"), team="", target=""
        )
    project = _setting(env, "VERCEL_PROJECT") or _project_name(name)
    return Destination(via=via, project=project, team=team, target=_setting(env, "VERCEL_TARGET"))


async def describe(env: Environment, place: Destination) -> str:
    """Tell an approver which project and target a deployment will reach."""
    exists, found = await _look_up_project(env, place.project)
    name = clip(storable(str(found.get("name") or place.project)), 200)
    project = f"the Vercel project '{name}'" if name else "its own Vercel project"
    if place.via == "hook":
        return (
            f"A deploy hook will build its own Git branch of {project}, and not this commit. "
            "The target is production if that is the project's production branch."
        )
    where = f"It goes to {project}" + (f" of the team {place.team}" if place.team else "")
    target = place.target or "preview"
    if exists is None:
        return (
            f"{where}, with the target {target}. Vercel did not say whether that project exists. "
            "If it is new, this is its first deployment, which is production."
        )
    if not exists:
        return f"{where}, a new project. This is its first deployment, so the target is production."
    if found.get("latestDeployments") == [] and not found.get("targets"):
        return f"{where}. This is its first deployment, so the target is production."
    return f"{where}, with the target {target}."


async def trigger(env: Environment, name: str, root: Path, key: str) -> Deployment:
    """Start a deployment, with one request that is never repeated."""
    check_configured(env)
    if _deploy_method(env) == "api":
        return await _deploy_by_api(env, name, root, key)
    return await _deploy_by_hook(env)


async def find(env: Environment, key: str) -> Deployment | None:
    """Return the deployment that `trigger` made with this key. None is not proof of absence."""
    for _ in range(_FIND_TRIES if _deploy_method(env) == "api" else 0):
        try:
            listed = await _search(env, _META, key)
            return _parse_deployment(listed[0], "api") if listed else None
        except _TransientVercelError:
            await asyncio.sleep(POLL_S)
        except CerebrumError:
            break
    return None


async def follow(env: Environment, deployment: Deployment, timeout_s: float) -> Deployment:
    """Wait until the deployment is ready. With no token, return a hook's deployment unchanged."""
    if deployment.via == "hook" and not _setting(env, "VERCEL_TOKEN"):
        return deployment
    data: dict[str, Any] = {}
    last_error = ""
    try:
        async with asyncio.timeout(timeout_s):
            while deployment.state not in _FINAL_STATES:
                try:
                    data, last_error = await _fetch_status(env, deployment), ""
                    deployment = _parse_deployment(data, deployment.via)
                except _TransientVercelError as error:
                    last_error = f" The last status check failed: {error}."
                if deployment.state not in _FINAL_STATES:
                    await asyncio.sleep(POLL_S)
    except TimeoutError:
        message = f"was still {deployment.state} after {timeout_s:g} s, and may yet go live"
        raise _deploy_error(f"The deployment {deployment.id} {message}.{last_error}") from None
    if deployment.state != "ready":
        reason = clip(str(data.get("errorMessage") or "see its log on Vercel"), 500)
        raise _deploy_error(f"The deployment {deployment.id} ended as {deployment.state}: {reason}")
    return deployment


async def _look_up_project(env: Environment, project: str) -> tuple[bool | None, dict[str, Any]]:
    """Return whether the project exists, or None if Vercel does not say, and its fields."""
    if project and _setting(env, "VERCEL_TOKEN"):
        with suppress(_TransientVercelError):
            reply = await _call_api(env, f"/v9/projects/{quote(project, safe='')}", {})
            if reply.ok and reply.fields().get("id"):
                return True, reply.fields()
            if reply.status == 404:
                return False, {}
    return None, {}


def _project_name(name: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", name.lower())[:100].strip("-") or "app"


def _hook_ids(env: Environment) -> tuple[str, str]:
    """Return the project's id and the hook's, which is the secret."""
    *_, project, hook = ("", "", *urlsplit(_setting(env, _HOOK)).path.strip("/").split("/"))
    return project, hook


async def _deploy_by_api(env: Environment, name: str, root: Path, key: str) -> Deployment:
    project = _setting(env, "VERCEL_PROJECT")
    body = {
        "name": _project_name(project or name),
        "project": project,
        "target": _setting(env, "VERCEL_TARGET"),
        "meta": {_META: key},
        "files": await asyncio.to_thread(files_to_send, root),
    }
    query = {"forceNew": "1", "skipAutoDetectionConfirmation": "1"}
    reply = await _call_api(env, "/v13/deployments", query, {k: v for k, v in body.items() if v})
    if not reply.ok or not reply.fields().get("id"):
        uncertain = not 300 <= reply.status < 500
        raise _trigger_error(f"it answered {reply.summary}", uncertain=uncertain)
    return _parse_deployment(reply.fields(), "api")


async def _deploy_by_hook(env: Environment) -> Deployment:
    secrets.register(_setting(env, _HOOK))
    now_ms = int(time.time() * 1000)
    reply = await _send("POST", _setting(env, _HOOK))
    if not reply.ok:  # The body is left out, because it may quote the secret URL.
        uncertain = reply.status >= 500
        raise _trigger_error(f"the deploy hook answered HTTP {reply.status}", uncertain=uncertain)
    job = reply.fields().get("job")
    job = job if isinstance(job, dict) else {}
    since_ms = job["createdAt"] if isinstance(job.get("createdAt"), int) else now_ms
    return Deployment(id=str(job.get("id", "")), state="triggered", via="hook", since_ms=since_ms)


async def _fetch_status(env: Environment, deployment: Deployment) -> dict[str, Any]:
    if deployment.state != "triggered":
        return await _get_json(env, f"/v13/deployments/{quote(deployment.id, safe='')}", {})
    project, hook = _hook_ids(env)
    secrets.register(hook)
    since = deployment.since_ms
    listed = await _search(env, "deployHookId", hook, projectId=project, since=str(since - 1))
    later = sorted((item for item in listed if _created_ms(item) >= since), key=_created_ms)
    if not later:
        raise _TransientVercelError("Vercel lists no deployment from the hook")
    return later[0]


async def _search(env: Environment, key: str, value: str, **query: str) -> list[dict[str, Any]]:
    data = await _get_json(env, "/v6/deployments", {f"meta-{key}": value, "limit": "100", **query})
    try:
        return [item for item in data["deployments"] if (item.get("meta") or {}).get(key) == value]
    except (KeyError, TypeError, AttributeError):
        raise _TransientVercelError("Vercel's answer is not a list of deployments") from None


async def _get_json(env: Environment, path: str, query: dict[str, str]) -> dict[str, Any]:
    reply = await _call_api(env, path, query)
    if reply.status in (401, 403):
        advice = "Check VERCEL_TOKEN and VERCEL_TEAM_ID. The deployment may yet go live."
        raise _deploy_error(f"Vercel will not show the deployment: {reply.summary}. {advice}")
    if not reply.ok:
        raise _TransientVercelError(reply.summary)
    return reply.fields()


async def _call_api(
    env: Environment, path: str, query: dict[str, str], body: Any = None
) -> HttpReply:
    from cerebrum.tools.http_requests import bearer

    if team := _setting(env, "VERCEL_TEAM_ID"):
        query = query | {"teamId": team}
    url = (_setting(env, "VERCEL_API_URL") or _API).rstrip("/") + path
    headers = bearer(_setting(env, "VERCEL_TOKEN"))
    return await _send("POST" if body else "GET", url, params=query, headers=headers, json=body)


async def _send(method: str, url: str, **options: Any) -> HttpReply:
    from cerebrum.tools.http_requests import (  # Late, so that commands start quickly.
        NoResponse,
        request,
    )

    try:
        return await request(method, url, _TIMEOUT_S[method], **options)
    except NoResponse as error:
        if method == "POST":
            raise _trigger_error(str(error), uncertain=error.sent) from None
        raise _TransientVercelError(str(error)) from None


def _parse_deployment(data: dict[str, Any], via: Literal["api", "hook"]) -> Deployment:
    if not (identifier := data.get("id") or data.get("uid")):
        raise _TransientVercelError("Vercel's answer is not a deployment")
    state = str(data.get("readyState") or data.get("state") or "queued").lower()
    url = f"https://{str(data['url']).removeprefix('https://')}" if data.get("url") else None
    return Deployment(id=str(identifier), url=url, state=state, via=via)


def _created_ms(item: dict[str, Any]) -> int:
    created = item.get("createdAt") or item.get("created")
    return created if isinstance(created, int) else 0


def _deploy_method(env: Environment) -> str:
    default = "api" if _setting(env, "VERCEL_TOKEN") else "hook"
    return _setting(env, "VERCEL_DEPLOY_VIA") or default


def _setting(env: Environment, name: str) -> str:
    return env.get(name, "").strip()


def _trigger_error(reason: str, *, uncertain: bool) -> CerebrumError:
    outcome = (
        "It may have deployed: look before you try again" if uncertain else "Nothing was deployed"
    )
    return _deploy_error(f"Vercel did not accept the deployment: {reason}. {outcome}.")


def _deploy_error(message: str) -> CerebrumError:
    return CerebrumError(ErrorCode.DEPLOY_FAILED, storable(secrets.redact(message)))
