"""Answers for `Provider.on` from models that reason or have a small context, and token counting."""

import json

from tests.support.provider import Answer, ProviderHandler

COUNTING_PATHS = {
    "/v1/messages/count_tokens": "input_tokens",
    "/v1/responses/input_tokens": "input_tokens",
    "/tokenize": "count",
}


def prompt_tokens(body):
    """A token for every four bytes of what the model reads."""
    names = ("system", "instructions", "messages", "input", "tools")
    return len(json.dumps([body.get(name) for name in names])) // 4


def reasoner(tokens, marked="usage", text="Oslo"):
    """Reasons for that many tokens, or as many as a dict gives for the effort, and then answers."""

    def answer(call):
        effort = call.body.get("reasoning_effort")
        spent = tokens[effort] if isinstance(tokens, dict) else tokens
        shown = text if spent < call.max_output_tokens else ""
        if marked == "tags":
            return Answer(f"<think>{'hmm ' * spent}</think>{text}")
        return Answer(shown, output_tokens=spent + 1, reasoning=spent * (marked == "usage"))

    return answer


def within(window, then, *, counts_cap=True):
    """Refuses, with no figures, a request that does not fit `window` tokens."""

    def answer(call):
        prompt = prompt_tokens(call.body)
        if prompt + call.max_output_tokens * counts_cap > window:
            error = {"code": "context_length_exceeded", "message": "It is too long."}
            return Answer(status=400, error_body={"error": error})
        given = then(call) if callable(then) else then
        given = given if isinstance(given, Answer) else Answer(given)
        return Answer(**vars(given) | {"input_tokens": prompt})

    return answer


def counting_handler(path, asked, count=prompt_tokens):
    """Return a handler that counts tokens at `path`, and adds each such body to `asked`."""

    class CountingHandler(ProviderHandler):
        def do_POST(self):
            if path == "/apply-template" and self.path == "/tokenize":
                words = json.loads(self.read_body())["content"].split()
                return self.reply(200, {"tokens": [7] * len(words)})
            if self.path != path:
                return super().do_POST()
            asked.append(body := json.loads(self.read_body()))
            if "stream" in body or any(name.startswith("max_") for name in body):
                return self.reply(400, {"error": {"message": "Extra inputs are not permitted."}})
            if path == "/apply-template":
                return self.reply(200, {"prompt": "word " * count(body)})
            return self.reply(200, {COUNTING_PATHS[path]: count(body)})

    return CountingHandler
