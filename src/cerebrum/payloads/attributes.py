"""The search attributes by which jobs can be listed in Temporal."""

from temporalio.common import SearchAttributeKey

SCENARIO = SearchAttributeKey.for_keyword("CerebrumScenario")
TENANT = SearchAttributeKey.for_keyword("CerebrumTenant")
WAITING = SearchAttributeKey.for_bool("CerebrumWaiting")
ALL = (SCENARIO, TENANT, WAITING)
