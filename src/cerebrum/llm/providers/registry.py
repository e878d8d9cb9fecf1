"""The adapter for each wire protocol.

To add a protocol, write a module in this package that implements `Adapter`, list it here, and add
its name to the catalog's `Api`. `sdk_for` chooses the SDK that sends its requests.
"""

from cerebrum.catalog.entries import Api
from cerebrum.llm.providers import anthropic_messages, openai_chat, openai_responses
from cerebrum.llm.providers.base import Adapter

ADAPTERS: dict[Api, Adapter] = {
    "anthropic": anthropic_messages,
    "openai_responses": openai_responses,
    "openai_chat": openai_chat,
}
