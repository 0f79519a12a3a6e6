"""Uvicorn's log lines, as structlog's. A line's arguments and an error's words can quote a request, so both go."""

import asyncio
import logging
import traceback

import structlog

log = structlog.get_logger()


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        # Raising is the only way to cut a reply short, as when its host goes away or time is up at shutdown.
        if not isinstance(error, ConnectionAbortedError | asyncio.CancelledError):
            more = {"exception": _trace(error)} if error else {}
            log.log(record.levelno, str(record.msg).strip(), logger=record.name, **more)


def adopt_uvicorn() -> None:
    logger = logging.getLogger("uvicorn")
    logger.handlers, logger.propagate = [_Handler()], False


def _trace(error: BaseException, depth: int = 5) -> str:
    """Where it and its causes were raised, and their types."""
    causes = error.exceptions if isinstance(error, BaseExceptionGroup) else [error.__cause__ or error.__context__]
    before = "".join(_trace(cause, depth - 1) for cause in causes if cause and depth)
    frames = "".join(traceback.format_tb(error.__traceback__))
    return f"{before}Traceback (most recent call last):\n{frames}{type(error).__qualname__}\n"
