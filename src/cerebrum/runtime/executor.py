"""The thread pool that runs workflow code."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

_Result = TypeVar("_Result")

_HEAD_START_S = 0.3


class WorkflowExecutor(ThreadPoolExecutor):
    """Lets each workflow task run alone for a moment, which is all that most of them need.

    Temporal's deadlock detector allows a task 2 s from when it is submitted. Tasks that were
    submitted together would share the interpreter lock, and on a busy worker all be late.
    """

    def __init__(self) -> None:
        super().__init__(max_workers=100, thread_name_prefix="workflow")

    def submit(self, fn: Callable[..., _Result], /, *args: Any, **kwargs: Any) -> Future[_Result]:
        future = super().submit(fn, *args, **kwargs)
        wait([future], timeout=_HEAD_START_S)
        return future
