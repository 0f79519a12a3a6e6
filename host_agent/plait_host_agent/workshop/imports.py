"""Keeps Python in a copy from importing the checkout's code, to which an editable install leads.

It runs as `sitecustomize` in the project's own interpreters, which may be far older than Plait's.
"""

import os
import sys

_COPY = os.environ.get("PLAIT_COPY", "")
_CHECKOUTS = [root + "/" for root in os.environ.get("PLAIT_CHECKOUTS", "").splitlines()]
_STANDARD = os.path.dirname(os.path.realpath(os.__file__))


def _moved(path: str) -> str:
    real = os.path.realpath(path) + "/"
    # Plait's home, or an interpreter with its packages, can lie inside a checkout.
    if real.startswith((_COPY + "/", _GUARD, _STANDARD)) or "/site-packages/" in real:
        return path
    return next((os.path.join(_COPY, real[len(root) : -1]) for root in _CHECKOUTS if real.startswith(root)), path)


def _listed(folder: str) -> "list[str]":
    """The paths in its .pth files. Python has passed over those that confinement hides."""
    paths = []
    for name in sorted(os.listdir(folder)) if folder.endswith("-packages") and os.path.isdir(folder) else ():
        if name.endswith(".pth") and os.access(os.path.join(folder, name), os.R_OK):
            with open(os.path.join(folder, name), errors="replace") as file:
                paths += [line.rstrip() for line in file if line.startswith("/")]
    return paths


class _Refusal:
    """For the import hooks that are not known here."""

    @classmethod
    def find_spec(cls, name: str, path: "list[str] | None" = None, target: None = None) -> object:
        for finder in sys.meta_path[sys.meta_path.index(cls) + 1 :]:  # type: ignore[arg-type]
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec:
                if spec.has_location and spec.origin and _moved(spec.origin) != spec.origin:
                    raise RuntimeError(
                        f"Plait: {name} would be imported from your checkout ({spec.origin}), not from this copy. "
                        "Let `setup` in plait.toml install the project in the copy."
                    )
                return spec
        return None


if __name__ == "sitecustomize":
    _here = os.path.dirname(__file__)
    _GUARD = os.path.realpath(_here) + "/"
    sys.path[:] = [_moved(entry) for entry in sys.path if entry != _here]
    sys.path += [_moved(path) for entry in sys.path for path in _listed(entry) if _moved(path) != path]
    for _name, _module in list(sys.modules.items()):
        if _name.startswith("__editable__") and hasattr(_module, "MAPPING"):  # setuptools' hook
            _module.MAPPING.update({package: _moved(folder) for package, folder in _module.MAPPING.items()})
    if _CHECKOUTS:
        sys.meta_path.insert(0, _Refusal)  # type: ignore[arg-type]
    # The interpreter's own, which this one stands in front of.
    _self = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = _self
