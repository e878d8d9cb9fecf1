"""Every harness by name. Each subject's file has its properties, seeds and dictionaries."""

from tests.fuzz import answers, api_inputs, brain, documents, services, specs, tables, tuning

HARNESSES = {
    name: harness
    for subject in (specs, tuning, answers, tables, documents, api_inputs, services, brain)
    for name, harness in subject.HARNESSES.items()
}
