"""Taking secrets out of text, also where a stream splits one between two writes."""

import json
import re
from collections.abc import Iterable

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
