"""Prints the OpenAPI document with no coordinator running, for generating clients."""

import json
from typing import Any

from plait_web.app import create_app

if __name__ == "__main__":
    nothing: Any = None
    print(json.dumps(create_app(nothing).openapi()))
