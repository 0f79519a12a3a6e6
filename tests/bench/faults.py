"""The long run of faults: python -m tests.bench.faults [COUNT [SEED]]"""

import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from pprint import pprint

from tests.rig import faults
from tests.rig.machines import Machine

count, seed = [*map(int, sys.argv[1:]), *[1000, 1][len(sys.argv) - 1 :]]
folder, start = Path(tempfile.mkdtemp(prefix="plait-faults-")), time.monotonic()
print(f"The homes and their logs stay in {folder}.", flush=True)
with ExitStack() as stack:
    pprint(
        faults.run(
            lambda name: stack.enter_context(closing(Machine(folder / name, outside=folder))), folder, seed, count
        )
    )
print(f"Nothing was lost under {count} faults, in {time.monotonic() - start:.0f} s.")
