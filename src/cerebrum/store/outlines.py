from cerebrum.store.queries import outline_of, prompts_of  # noqa: F401 (shim)
