"""A view as a profile for macOS's `sandbox-exec`. It has not been run on a Mac."""

from collections.abc import Mapping, Sequence

from plait_host_agent.confinement.view import Access, View

# Of the rules that match, the last applies.
_START = """\
(version 1)
(allow default)
(deny file-write*)
(allow file-write-data file-ioctl (regex #"^/dev/(null|zero|tty|ptmx|dtracehelper|ttys[0-9]+|fd/[0-9]+)$"))
(deny file-ioctl (ioctl-command TIOCSTI))
(deny network-outbound (remote unix-socket))
(allow network-outbound (remote unix-socket (path-literal "/private/var/run/mDNSResponder")))
(deny appleevent-send lsopen job-creation)
(deny signal process-info*)
(allow signal process-info* (target same-sandbox))
"""


def wrap(program: str, view: View, env: Mapping[str, str], command: Sequence[str]) -> list[str]:
    variables = [f"{name}={value}" for name, value in env.items()]
    return ["/usr/bin/env", *variables, program, "-p", profile(view), *command]


def profile(view: View) -> str:
    lines = []
    for path, access in sorted(view.rules.items()):
        where = f"(subpath {_quoted(path)})"
        # Metadata stays readable, because the way to a copy leads through hidden folders.
        lines.append(f"({'deny' if access is Access.HIDDEN else 'allow'} file-read-data file-read-xattr {where})")
        lines.append(f"({'allow' if access is Access.WRITE else 'deny'} file-write* {where})")
        lines.append(
            f"({'deny' if access is Access.HIDDEN else 'allow'} network-outbound (remote unix-socket {where}))"
        )
    roots = [path for path, access in view.changes() if access is Access.WRITE]
    lines += [f"(deny file-write-unlink (literal {_quoted(path)}))" for path in (*roots, *view.fixed_folders())]
    lines += [f"(deny file-write* (literal {_quoted(link)}))" for link in sorted(view.fixed_links)]
    return _START + "\n".join(lines) + "\n"


def _quoted(path: str) -> str:
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"') + '"'
