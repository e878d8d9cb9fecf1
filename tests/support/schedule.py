"""A pytest plugin that shares the tests out among xdist's workers, longest first."""

import pytest

# Each of these starts a stack of its own, so one worker takes the whole folder.
WHOLE_FOLDERS = ("tests/knowledge", "tests/stack")
LONGEST = (*WHOLE_FOLDERS, "tests/chaos/test_short_run.py", "tests/workflows/test_crashes.py")

folder_homes = []
"""Stopped when their folder is done. With no __init__.py, pytest would keep them to the end."""


def group_of(item):
    path = item.nodeid.partition("::")[0]
    return next((folder for folder in WHOLE_FOLDERS if path.startswith(f"{folder}/")), path)


def pytest_collection_modifyitems(items):
    with_stack = {group_of(item) for item in items if "make_home" in item.fixturenames}

    def rank(item):
        group = group_of(item)
        return (
            LONGEST.index(group) if group in LONGEST else len(LONGEST) + (group not in with_stack)
        )

    items.sort(key=rank)
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group_of(item)))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item, nextitem):
    try:
        return (yield)
    finally:
        while folder_homes and (nextitem is None or group_of(nextitem) != group_of(item)):
            folder_homes.pop().down()
