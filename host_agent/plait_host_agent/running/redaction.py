"""Taking secrets out of text, also where a stream splits one between two writes."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from plait_host_agent.harnesses.environment import is_secret

MARK = "[secret]"
_SHORTEST = 6
# The longest secret that can be found across two writes of a line that does not end.
_HELD = 4096
_SHAPES = (
    r"(?<=://)[^/\s:@]{0,256}:[^/\s@]{1,512}(?=@)",
    r"(?<=https://)[\w-]{16,512}(?=@)",
    r"\bsk-(?:ant-|proj-|or-)?[\w-]{32,512}",
    r"\b(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|npm_|hf_|AIza)[\w-]{30,512}",
    r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
)
_SHAPED = re.compile("|".join(_SHAPES))
# Every secret is looked for in every line, so a file of data must not add thousands.
_LARGEST_FILE, _MOST_FROM_FILES = 64 << 10, 1000
# As .env, JSON, YAML, TOML and INI write it. The value is only looked at, since it may hold more settings.
_SETTING = re.compile(
    r"""(?<![\w.-])([\w.-]+)["']?[ \t]*[:=][ \t]*(?=(?:"((?:\\.|[^"\\])*)"|'([^']*)'|(.{0,512}?)(?:\s#|$)))""", re.M
)
_SHORT_NAME = re.compile(r"(?i)(?:^|_)(?:PASS|PWD?|SALT|AUTH)$")
_RANDOM = re.compile(r"(?i)(?<![a-z\d])(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{12}")
# They protect nothing, and taking them out would garble reports and the JSON of a conversation that moves.
_ORDINARY = re.compile(r"(?i)(true|false|null|[\d.]+)([,;}\]].*)?|password|secret|postgres|changeme|example|default")


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        lines = {line.strip() for secret in secrets for line in secret.splitlines()}
        forms = {form for line in lines if len(line) >= _SHORTEST for form in (line, json.dumps(line)[1:-1])}
        self._secrets = sorted(forms, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MARK)
        return _SHAPED.sub(MARK, text).encode(errors="replace").decode()


class Lines:
    """Holds an unfinished line back, since it may end in the first half of a secret."""

    def __init__(self, redact: Redactor) -> None:
        self._redact, self._held = redact, ""

    def feed(self, text: str) -> str:
        ready, newline, self._held = (self._held + text).rpartition("\n")
        ready = self._redact(ready + newline)
        if len(self._held) > 2 * _HELD:
            line = self._redact(self._held)
            ready, self._held = ready + line[:-_HELD], line[-_HELD:]
        return ready

    def flush(self) -> str:
        rest, self._held = self._held, ""
        return self._redact(rest)


def secrets_in(files: Iterable[Path]) -> tuple[str, ...]:
    """The values that are named like secrets, and the words that look random."""

    def found() -> Iterator[str]:
        for file in files:
            with suppress(OSError, UnicodeDecodeError):
                if file.is_file() and file.stat().st_size <= _LARGEST_FILE:
                    yield from _secrets_of(file.read_text(encoding="utf-8-sig"))

    return tuple(islice(found(), _MOST_FROM_FILES))


def _secrets_of(text: str) -> Iterator[str]:
    for name, *values in _SETTING.findall(text):
        name, value = re.sub(r"[.-]|(?<=[a-z])(?=[A-Z])", "_", name), "".join(values).strip()
        # A password may be a word, but SORT_KEY=timestamp is no secret.
        word = re.fullmatch("[a-z_]+", value) and not re.search("(?i)pass|pw|secret", name)
        if (is_secret(name) or _SHORT_NAME.search(name)) and not (word or _ORDINARY.fullmatch(value)):
            yield value
    yield from filter(_RANDOM.search, re.findall(r"[\w+/-]+=*", text.replace("\\n", "\n")))
