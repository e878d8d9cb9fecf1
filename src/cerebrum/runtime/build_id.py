"""The build id that workers report to Temporal.

Given none, Temporal's SDK reads and hashes every imported module as a worker starts.
"""

from importlib.metadata import version

BUILD_ID = f"cerebrum-{version('cerebrum-flows')}"
