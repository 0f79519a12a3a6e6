import argparse
import sys

from tests.bench import pages, scale, warnings, whole_request

PARTS = {"request": whole_request, "warnings": warnings, "pages": pages, "scale": scale}

parser = argparse.ArgumentParser(description="Plait's benchmarks. It fails if one misses its goal.")
parser.add_argument("parts", nargs="*", metavar="PART", help=f"Of {', '.join(PARTS)}. Default: all.")
parser.add_argument("--runs", type=int, default=7)
arguments = parser.parse_args()
sys.exit(not all([PARTS[name].main(arguments.runs) for name in arguments.parts or PARTS]))  # noqa: C419
