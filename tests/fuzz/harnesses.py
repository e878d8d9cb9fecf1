"""Every harness by name. Each subject's file has its properties, seeds and dictionaries."""

from tests.fuzz import (
    answers,
    api_inputs,
    brain,
    documents,
    projects,
    providers,
    services,
    slack,
    specs,
    tables,
    tools,
    tuning,
)

_SUBJECTS = (
    *(specs, tuning, answers, tables, documents, api_inputs),
    *(services, brain, providers, tools, slack, projects),
)
HARNESSES = {name: each for subject in _SUBJECTS for name, each in subject.HARNESSES.items()}
