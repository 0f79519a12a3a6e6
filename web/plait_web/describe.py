"""Prints the OpenAPI document with no coordinator running, for generating clients."""

import json

from plait_web.app import described

if __name__ == "__main__":
    print(json.dumps(described().openapi()))
