"""The names of the worker's roles, and which of them run when none is named."""

from cerebrum.settings import Environment

ROLES = ("jobs", "knowledge", "background", "inference", "learner", "api")


def disabled_roles(env: Environment) -> set[str]:
    return set(env.get("CEREBRUM_WITHOUT", "").replace(",", " ").split()) - {"jobs"}


def default_roles(env: Environment) -> list[str]:
    # Several workers may share a machine, and only one of them could have the default port.
    without = disabled_roles(env) | (set() if env.get("CEREBRUM_API_PORT") else {"api"})
    return [role for role in ROLES if role not in without]
