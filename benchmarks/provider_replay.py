"""Replays recorded provider responses through the adapters, and checks how each one is read.

`python -m benchmarks.provider_replay FOLDER` reads every `*.jsonl` file in the folder. Each line
has `name`, `api`, `status`, `content_type` and `body`. The exit status is 1 if any is read
differently by `provider_reference`, which uses none of Cerebrum's code.
"""

import argparse
import asyncio
import json
import sys
from pathlib import Path

from benchmarks.provider_reference import Reading, reference_reading
from cerebrum.llm.provider_client import ProviderClient
from cerebrum.payloads.messages import ToolSpec
from cerebrum.payloads.provider_errors import ProviderError
from tests.support.models import Caller
from tests.support.provider import Handler, LoopbackServer

_KEYS = {"name", "api", "status", "content_type", "body"}
# The recordings hold no requests, and a reply may call a tool only if some tool is offered.
_TOOLS = [ToolSpec(name="any", description="Any tool.", parameters={})]


class RecordingHandler(Handler):
    def do_POST(self):
        self.read_body()
        recording = self.server.recording
        headers = {"content-type": recording["content_type"]}
        self.reply(recording["status"], recording["body"].encode(), headers)


async def adapter_reading(caller):
    """Return what Cerebrum makes of the response, and what it would tell the user or the model."""
    try:
        reply = await caller.ask(tools=_TOOLS, max_output_tokens=8192)
    except ProviderError as error:
        return Reading(usage=_counts(error.usage), error=error.fault), error.message
    message, usage = reply.message, _counts(reply.usage)
    if rejection := next((call.rejection for call in message.tool_calls if call.rejection), None):
        charged = f"at most {reply.usage.total} tokens" if reply.usage else "unknown"
        note = f"{message.tool_calls[0].name}: {rejection} (charged: {charged})"
        return Reading(usage=usage, error="tool_call_rejected"), note
    calls = [(call.id, call.name, json.loads(call.arguments)) for call in message.tool_calls]
    return Reading(message.text, calls, usage), ""


def _counts(usage):
    if usage is None or usage.is_bound or not usage.total:
        return None
    return usage.prompt, usage.cache_read, usage.output, usage.reasoning


async def replay(recordings):
    """Print each recording's reading, and return how many agree with the reference."""
    agreed, models = 0, ProviderClient()
    with LoopbackServer(RecordingHandler) as server:
        for recording in recordings:
            server.recording = recording
            ours, note = await adapter_reading(Caller(models, recording["api"], server.url))
            reference = await asyncio.to_thread(reference_reading, recording, server.url)
            agreed += ours == reference
            print(f"{'ok' if ours == reference else 'DIFFERS'}  {recording['name']}\n    {ours}")
            if note:
                print(f"    {note}")
            if ours != reference:
                print(f"    reference: {reference}")
        await models.aclose()
    return agreed


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args(arguments).folder
    files = sorted(folder.glob("*.jsonl"))
    lines = [line for file in files for line in file.read_bytes().splitlines() if line.strip()]
    recordings = [json.loads(line) for line in lines]
    if not recordings or any(_KEYS - recording.keys() for recording in recordings):
        parser.error(f"{folder} needs a .jsonl file whose lines have {', '.join(sorted(_KEYS))}")
    agreed = asyncio.run(replay(recordings))
    print(f"{agreed} of {len(recordings)} are read as the reference reads them.")
    return int(agreed < len(recordings))


if __name__ == "__main__":
    sys.exit(main())
