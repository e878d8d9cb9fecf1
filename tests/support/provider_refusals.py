"""Answers for `Provider.on` that turn a request away as real providers do."""

import json

from tests.support.provider import Answer


def error(message="No.", **fields):
    return {"error": {"message": message, **fields}}


def rejected_tool_call(name, arguments, *, mid_stream=False):
    """Groq checks a call against its schema, and sends an error in place of one that fails."""
    body = error(
        f"Tool call validation failed: the arguments of {name} do not match its schema",
        type="invalid_request_error",
        code="tool_use_failed",
        failed_generation=json.dumps({"name": name, "arguments": arguments}),
    )
    if mid_stream:
        return Answer(ending="error", error_body=body, reasoning=3)
    return Answer(status=400, error_body=body)


def relayed(status, upstream_body):
    """OpenRouter wraps the error of the provider behind it."""
    metadata = {"provider_name": "Acme", "raw": json.dumps(upstream_body)}
    body = error("Provider returned error", code=status, metadata=metadata)
    return Answer(status=status, error_body=body)


def within_context(context, prompt_tokens, answer="ok"):
    """vLLM and others refuse a request whose prompt and output cap together pass the context."""

    def check(call):
        cap = call.max_output_tokens
        if prompt_tokens + cap <= context:
            return answer
        message = (
            f"This model's maximum context length is {context} tokens. However, you requested "
            f"{prompt_tokens + cap} tokens ({prompt_tokens} in the messages, {cap} in the "
            "completion)."
        )
        return Answer(status=400, error_body=error(message, type="BadRequestError"))

    return check


def within_minute(allowance, prompt_tokens, answer="ok"):
    """Groq counts the output cap against the tokens allowed in a minute."""

    def check(call):
        if (requested := prompt_tokens + call.max_output_tokens) <= allowance:
            return answer
        message = (
            f"Request too large for model `{call.model}` on tokens per minute (TPM): "
            f"Limit {allowance}, Requested {requested}, please reduce your message size."
        )
        return Answer(status=413, error_body=error(message, code="rate_limit_exceeded"))

    return check


def without_field(name, answer="ok"):
    """A strict server refuses a request field that it does not know, even as null."""
    refusal = Answer(status=400, error_body=error(f"Unrecognized request argument: {name}"))
    return lambda call: refusal if name in call.body else answer
