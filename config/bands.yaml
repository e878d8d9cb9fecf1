# For each `compute` setting, the tier that each role's models come from: its band.
# A role that is not named gets `default`. This file is optional in CEREBRUM_CONFIG_DIR.

free:
  default: free

cheap:
  default: cheap

# The best models design and do the work. Planning and review stay cheap.
frontier:
  default: cheap
  architect: frontier
  executor: frontier
