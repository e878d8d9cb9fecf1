"""A small MCP server of the older protocol, over stdio. It starts far faster than the SDK's."""

import json
import os
import sys
from pathlib import Path

_HINTS = {"echo": {"readOnlyHint": True}, "pid": {"idempotentHint": True}}
_TOOLS = ["echo", "pid", "environment", "note", "die", "hang", "refuse", "picture", "report"]


def entry(*args, **more):
    """For tools.yaml. Each call's name is added to the file that the first argument names."""
    return {"command": sys.executable, "args": ["-I", __file__, *map(str, args)], **more}


def _text(text, **more):
    return {"content": [{"type": "text", "text": text}], **more}


def _call(name, arguments):
    if __name__ == "__main__" and sys.argv[1:]:
        with Path(sys.argv[1]).open("a") as calls:
            print(name, file=calls)
    if name == "die":
        sys.exit(1)
    return {
        "echo": _text(arguments.get("text", "")),
        "pid": _text(str(os.getpid()), structuredContent={"result": os.getpid()}),
        "environment": _text("", structuredContent=dict(os.environ)),
        "note": _text("noted"),
        "report": _text("Two are open.", structuredContent={"open": 2}),
        "refuse": _text(f"Bad token {os.environ.get('TOKEN')}", isError=True),
        "picture": {"content": [{"type": "image", "data": "AAAA", "mimeType": "image/png"}]},
    }.get(name)


def _page(start):
    tools = [
        {"name": name, "inputSchema": {"type": "object"}, "annotations": _HINTS.get(name, {})}
        for name in _TOOLS[start : start + 3]
    ]
    return {"tools": tools} | ({"nextCursor": str(start + 3)} if _TOOLS[start + 3 :] else {})


def answer(method, params):
    if method == "initialize":
        about = {"serverInfo": {"name": "small", "version": "1"}, "capabilities": {"tools": {}}}
        return {"result": {"protocolVersion": "2025-06-18", **about}}
    if method == "tools/list":
        return {"result": _page(int(params.get("cursor") or 0))}
    if method == "tools/call":
        result = _call(params["name"], params.get("arguments") or {})
        return result and {"result": result}
    return {"error": {"code": -32601, "message": "Method not found"}}


if __name__ == "__main__":
    for line in sys.stdin:
        asked = json.loads(line)
        if "id" in asked and (reply := answer(asked["method"], asked.get("params") or {})):
            print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **reply}), flush=True)
