"""Running the two directions of a stream, and whatever may end it, side by side."""

import asyncio
from collections.abc import Coroutine
from typing import Any


async def first(*jobs: Coroutine[Any, Any, object]) -> None:
    """Until one ends. Its error is raised as it is, not in a group, once the others are cancelled."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    next(task for task in tasks if task in done).result()
