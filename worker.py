"""Run Temporal workers against the services in TEMPORAL_ADDRESS, DATABASE_URL and REDIS_URL.

`python worker.py [ROLE...]` runs each role in a process of its own, and with no role, all of them.
"""

from cerebrum.runtime.worker import main

if __name__ == "__main__":
    main()
