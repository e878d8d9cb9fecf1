"""The keys of workflows' memos in Temporal."""

STARTED_BY_MEMO = "cerebrum_started_by"
ASKED_BY_MEMO = "cerebrum_asked_by"
"""On a one-activity workflow, the job that it works for and is erased with."""
RESUMES_MEMO = "cerebrum_resumes"
"""On a run that goes on with an ended experiment, under the same id and with the same journal."""
