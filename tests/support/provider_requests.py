"""Reads a request's tools and history, and refuses what the real APIs refuse."""

import json
import re

from tests.support.provider_streams import seal

LEGAL = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Malformed(Exception):
    pass


def expect(holds, message):
    if not holds:
        raise Malformed(message)


class Conversation:
    def __init__(self):
        self.turns = 0
        self.results = []
        self.ids = []
        self.unanswered = []
        self.speaking = False

    def assistant(self):
        if not self.speaking:
            expect(not self.unanswered, f"No result for {self.unanswered}.")
            self.turns += 1
        self.speaking = True

    def call(self, id, name, arguments):
        expect(id and id not in self.unanswered, f"Bad call id {id!r}.")
        expect(LEGAL.fullmatch(name), f"Bad tool name {name!r}.")
        expect(isinstance(arguments, dict), "Arguments must be an object.")
        self.ids.append(id)
        self.unanswered.append(id)

    def result(self, id, text):
        expect(id in self.unanswered, f"No call has the id {id!r}.")
        expect(isinstance(text, str) and text, "A result must be text.")
        self.unanswered.remove(id)
        self.results.append(text)
        self.speaking = False

    def sealed(self, value):
        expect(value == seal(self.turns), "The reasoning was changed.")


def _parsed(arguments):
    try:
        return json.loads(arguments)
    except (ValueError, TypeError):
        raise Malformed("Arguments must be JSON text.") from None


def _chat(message, so_far):
    if message["role"] == "assistant":
        so_far.assistant()
        expect(message.get("content") or message.get("tool_calls"), "An empty message.")
        for call in message.get("tool_calls", ()):
            function = call["function"]
            so_far.call(call["id"], function["name"], _parsed(function["arguments"]))
    elif message["role"] == "tool":
        content = message["content"]
        text = "".join(part["text"] for part in content) if isinstance(content, list) else content
        so_far.result(message["tool_call_id"], text)


def _responses(item, so_far):
    kind = item.get("type")
    if kind in ("reasoning", "function_call") or item.get("role") == "assistant":
        so_far.assistant()
    if kind == "reasoning":
        so_far.sealed(item.get("encrypted_content"))
    elif kind == "function_call":
        so_far.call(item["call_id"], item["name"], _parsed(item["arguments"]))
    elif kind == "function_call_output":
        so_far.result(item["call_id"], item["output"])


def _anthropic(message, so_far):
    expect(message["role"] in ("user", "assistant"), "Unknown role.")
    if message["role"] == "assistant":
        so_far.assistant()
    for block in [] if isinstance(message["content"], str) else message["content"]:
        if block["type"] == "text":
            expect(block["text"].strip(), "A text block is blank.")
        elif block["type"] == "thinking":
            so_far.sealed(block.get("signature"))
        elif block["type"] == "tool_use":
            expect(LEGAL.fullmatch(block["id"]) and block["id"] not in so_far.ids, "Bad call id.")
            so_far.call(block["id"], block["name"], block["input"])
        elif block["type"] == "tool_result":
            so_far.result(block["tool_use_id"], block["content"])
    expect(message["role"] == "assistant" or not so_far.unanswered, "Results must come together.")


READERS = {"openai_chat": _chat, "openai_responses": _responses, "anthropic": _anthropic}


def read_conversation(api, messages, tools):
    """Return the tool names offered, the results so far, and the number of the next turn."""
    specs = [tool["function"] if api == "openai_chat" else tool for tool in tools]
    names = [spec["name"] for spec in specs]
    expect(all(map(LEGAL.fullmatch, names)) and len(set(names)) == len(names), f"Bad {names}.")
    for spec in specs:
        schema = spec["input_schema" if api == "anthropic" else "parameters"]
        plain = schema.keys().isdisjoint({"anyOf", "oneOf", "allOf"})
        expect(schema.get("type") == "object" and plain, "A tool's schema must be an object.")
    so_far = Conversation()
    for message in messages:
        READERS[api](message, so_far)
    expect(not so_far.unanswered, f"No result for {so_far.unanswered}.")
    return names, so_far.results, so_far.turns + 1
