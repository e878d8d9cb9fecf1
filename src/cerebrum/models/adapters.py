"""The adapter for each wire protocol.

To add a protocol, write a module in this package that implements `Adapter`, list it here, and add
its name to the catalog's `Api`. `sdk_for` chooses the SDK that sends its requests.
"""

from cerebrum.models import anthropic_messages, openai_chat, openai_responses
from cerebrum.models.entries import Api
from cerebrum.models.wire import Adapter

ADAPTERS: dict[Api, Adapter] = {
    "anthropic": anthropic_messages,
    "openai_responses": openai_responses,
    "openai_chat": openai_chat,
}
