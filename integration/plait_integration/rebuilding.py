"""The git in a work's evidence: packing what its results were made from, and making them again from that."""

import base64
import binascii
import tempfile
from pathlib import Path

from plait_integration import bundles
from plait_integration.checkout import Checkout
from plait_integration.combining.combine import Writer, combine
from plait_integration.store import Store
from plait_proto.errors import Kind, PlaitError, refused
from plait_proto.evidence.record import Changes, Record, Result
from plait_proto.ids import Commit


class BaseMissing(PlaitError):
    """It says nothing against the evidence."""


def add_changes(store: Store, record: Record, most_bytes: int) -> None:
    """With each result's tree."""
    if not (results := record.results().values()):
        return
    base = record.work.base
    inputs = sorted({base}.union(*(result.inputs() for result in results)))
    store.require(*inputs)
    for result in results:
        result.tree = Commit(store.tree(result.commit))
    # No checkout has a snapshot of uncommitted edits, so that goes along.
    head = Commit(store.git.text("rev-parse", f"{base}^")) if record.work.uncommitted else base
    needs = None if record.work.scratch else head
    tip = store.commit(store.tree(base), inputs, "Evidence\n")
    with store.scratch() as folder:
        bundles.pack(store, tip, [needs] if needs else [], bundle := folder / "bundle")
        if (size := bundle.stat().st_size) > most_bytes:
            raise refused(f"This work's changes take {size >> 20} MiB, and evidence holds {most_bytes >> 20} at most.")
        record.changes = Changes(needs=needs, tip=tip, bundle=base64.b64encode(bundle.read_bytes()).decode())


def rebuild(record: Record, checkout: Checkout | None) -> None:
    """Combines every round's writers again, in a store of its own, and fails unless each tree is the recorded one."""
    if not (changes := record.changes):
        raise PlaitError("This evidence names a result, but holds no changes to make it from.")
    with tempfile.TemporaryDirectory(prefix="plait-evidence-") as folder:
        store = Store.open(Path(folder, "store"), checkout.object_format if checkout else "sha1")
        bundle = Path(folder, "bundle")
        try:
            if changes.needs and not (checkout and store.take(checkout, changes.needs)):
                raise BaseMissing(f"this checkout lacks the base commit {changes.needs}")
        except PlaitError as error:
            raise BaseMissing(error.message.rstrip("."), error.hint) from None
        try:
            bundle.write_bytes(base64.b64decode(changes.bundle))
            bundles.unpack(store, bundle, changes.tip)
        except (PlaitError, binascii.Error) as error:
            if isinstance(error, PlaitError) and error.kind is Kind.NOT_FOUND:
                raise BaseMissing(
                    "this checkout lacks some of the base's history", "Run `git fetch --unshallow`."
                ) from None
            raise PlaitError(f"The changes in this evidence cannot be read: {error.args[0]}") from None
        for number, result in record.results().items():
            if fault := _fault(store, record.work.base, result):
                raise PlaitError(f"The result of round {number} does not follow from its writers' changes: {fault}.")


def _fault(store: Store, base: Commit, result: Result) -> str | None:
    if absent := store.lacking([base, *result.inputs()]):
        return f"the file lacks commit {absent[0][:12]}"
    writers = [Writer(each.name, each.start, each.commit) for each in result.writers]
    made = combine(store, base, writers, result.resolutions)
    if made.conflict:
        return f"{made.conflict.agent} conflicts"
    if (tree := store.tree(made.commit)) != (recorded := store.tree(result.combined)):
        return f"they give the tree {tree[:12]}, and it has {recorded[:12]}"
    # A project's commands are never run here, so the formatter's change is applied as one more writer's.
    formatted = combine(store, made.commit, [Writer("formatter", result.combined, result.commit)])
    if not store.tree(formatted.commit) == store.tree(result.commit) == result.tree:
        return "its commit does not have the recorded tree"
    return None
