"""Runs plugin code in threads that block neither the event loop nor the process's exit."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

_Result = TypeVar("_Result")


class DaemonThreads(ThreadPoolExecutor):
    """Runs each call in a new daemon thread, as the standard pool's threads delay the exit."""

    def submit(self, fn: Callable[..., _Result], /, *args: Any, **kwargs: Any) -> Future[_Result]:
        future: Future[_Result] = Future()
        context = contextvars.copy_context()

        def run() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(context.run(fn, *args, **kwargs))
                except BaseException as error:
                    future.set_exception(error)

        threading.Thread(target=run, name="plugin", daemon=True).start()
        return future


def resolve(result: Any, abandoned: Future[None]) -> Any:
    """Return a plugin's result. An awaitable runs on its own loop until `abandoned` is done."""
    return asyncio.run(_await(result, abandoned)) if inspect.isawaitable(result) else result


async def _await(result: Awaitable[Any], abandoned: Future[None]) -> Any:
    loop = asyncio.get_running_loop()
    loop.set_default_executor(DaemonThreads())
    task = asyncio.ensure_future(result)
    asyncio.wrap_future(abandoned).add_done_callback(lambda _: task.cancel())
    return await task
