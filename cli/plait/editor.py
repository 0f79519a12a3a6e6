"""Letting a person edit a text in their own editor."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from plait_proto.errors import PlaitError


@contextmanager
def edited(text: str, name: str) -> Iterator[Path]:
    """The file as they left it. If the block refuses it, it is kept, so that what they typed is not lost."""
    (file := Path(tempfile.mkdtemp(prefix="plait-"), name)).write_text(text, encoding="utf-8")
    try:
        editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
        if subprocess.run([*shlex.split(editor), file]).returncode:
            raise PlaitError("The editor failed, so nothing was done.")
        yield file
    except PlaitError as error:
        error.hint = f"{error.hint}\nYour text is kept in {file}.".strip()
        raise
    shutil.rmtree(file.parent)
