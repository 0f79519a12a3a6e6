"""Reading a TOML file that a person wrote."""

import tomllib
from pathlib import Path
from typing import Any

from plait_proto.errors import invalid

MAX_BYTES = 16 << 20


def parse_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise invalid(f"{path} is larger than {MAX_BYTES >> 20} MiB.")
        return tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise invalid(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise invalid(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise invalid(f"{path} is not valid TOML: {error}.") from None
    except RecursionError:
        raise invalid(f"{path} is nested too deeply.") from None
