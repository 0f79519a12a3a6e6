"""Libraries' log lines, as structlog's. A line's arguments and an error's words can quote a request, so both go."""

import asyncio
import logging
import re
import traceback

import structlog

from plait_coordinator.store.database import DatabaseAway

log = structlog.get_logger()
TRACES = structlog.processors.ExceptionRenderer(lambda info: _trace(info[1]))


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        # Raising is the only way to cut a reply short, as when its host goes away or time is up at shutdown.
        # A database that is away is logged by the timer, not by each shared read that its readers have left.
        if isinstance(error, ConnectionAbortedError | asyncio.CancelledError | DatabaseAway):
            return
        if error:  # asyncio and gRPC put its words in the line too
            log.log(record.levelno, re.split(r": |\n", str(record.msg))[0], logger=record.name, exception=_trace(error))
        else:
            log.log(record.levelno, str(record.msg).strip(), logger=record.name)


def adopt_libraries() -> None:
    for logger in map(logging.getLogger, ("uvicorn", "grpc", "asyncio", "sqlalchemy", "psycopg")):
        logger.handlers, logger.propagate = [_Handler()], False


def _trace(error: BaseException, depth: int = 5) -> str:
    """Where it and its causes were raised, and their types."""
    causes = error.exceptions if isinstance(error, BaseExceptionGroup) else [error.__cause__ or error.__context__]
    before = "".join(_trace(cause, depth - 1) for cause in causes if cause and depth)
    frames = "".join(traceback.format_tb(error.__traceback__))
    return f"{before}Traceback (most recent call last):\n{frames}{type(error).__qualname__}\n"
