"""What the Temporal namespace offers."""

import logging
from datetime import timedelta
from string import digits

from temporalio.api.operatorservice import v1 as operator
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.service import RPCError

from cerebrum.payloads.search_attributes import ALL, SCENARIO, TENANT, WAITING

_log = logging.getLogger("cerebrum.worker")
_TIMEOUT = timedelta(seconds=10)
# Temporal refuses this query if an attribute is missing.
_PROBE = f"{SCENARIO.name} = '-' AND {TENANT.name} = '-' AND {WAITING.name} = true"
_COLUMN_TYPES = {SCENARIO.name: "Keyword", TENANT.name: "Keyword", WAITING.name: "Bool"}


async def has_search_attributes(client: Client) -> bool:
    """Whether the namespace has our search attributes. Setting a missing one would stall a job."""
    try:
        found = await _are_listed(client)
    except RPCError:  # A hosted Temporal may keep the operator service to itself.
        found = await _can_be_queried(client)
    if not found:
        _log.info("This namespace lacks Cerebrum's search attributes; jobs run without them.")
    return found


async def _are_listed(client: Client) -> bool:
    request = operator.ListSearchAttributesRequest(namespace=client.namespace)
    known = await client.operator_service.list_search_attributes(request, timeout=_TIMEOUT)
    return all(known.custom_attributes.get(key.name) == int(key.indexed_value_type) for key in ALL)


async def _can_be_queried(client: Client) -> bool:
    try:
        await client.count_workflows(_PROBE, rpc_timeout=_TIMEOUT)
        request = DescribeNamespaceRequest(namespace=client.namespace)
        described = await client.workflow_service.describe_namespace(request, timeout=_TIMEOUT)
    except RPCError as error:
        _log.info("Temporal refused a query on the search attributes: %s", error)
        return False
    # The query may pass with a wrong type. An attribute's column, such as Keyword01, shows that.
    return all(
        column.rstrip(digits) == _COLUMN_TYPES[name]
        for column, name in described.config.custom_search_attribute_aliases.items()
        if name in _COLUMN_TYPES
    )
