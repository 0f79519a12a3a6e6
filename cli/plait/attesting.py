"""Writing an evidence file, and checking one offline."""

import sys
from pathlib import Path

from plait.context import Context
from plait.output import headline, indented, one_line, show
from plait_integration import rebuilding
from plait_integration.checkout import Checkout
from plait_integration.git import require_version
from plait_proto.errors import PlaitError, invalid
from plait_proto.evidence import file, page, summary
from plait_proto.evidence.record import Record
from plait_proto.files import write_private
from plait_proto.words import counted


def write(work: str | None, output: Path | None, html: bool, as_json: bool) -> None:
    context = Context()
    id = context.work_id(work)
    content = b"".join(context.client.stream(f"/api/works/{id}/evidence"))
    found, path = file.read(content), output or Path(f"{id}.{'html' if html else 'evidence'}")
    write_private(path, page.render(found).encode() if html else content)
    said = f"Wrote the page {path}, which is not signed." if html else f"Wrote {path}, signed by {_signer(found)}."
    show(as_json, _document(found) | {"path": str(path.absolute())}, f"{_summed_up(found.record)}\n{said}")


def verify(path: Path, signer: str | None, output: Path | None, as_json: bool) -> None:
    try:
        with path.open("rb") as source:
            content = source.read(file.MAX_BYTES + 1)
    except OSError as error:
        raise invalid(f"{path} cannot be read: {error.strerror}.") from None
    if content.startswith(b"<!doctype html>"):
        raise PlaitError(f"{path} is a page, which is not signed.", "Check the evidence file itself.")
    found = file.read(content)
    if signer and signer != found.signer:
        raise PlaitError(f"The signer is {found.signer}, and not {signer}.", "Trust nothing in this file.")
    state, rebuilt = _rebuild(found.record)
    checked = [
        "The file is intact: its hash chain and its signature hold.",
        f"The signer is {_signer(found)}, as expected."
        if signer
        else f"Its signer is unchecked: {_signer(found)}. Anyone can sign a file, so check that with --signer.",
        rebuilt,
    ]
    if output:
        write_private(output, page.render(found, checked).encode())
    document = _document(found) | {"intact": True, "signer_checked": bool(signer), "rebuilt": state == "rebuilt"}
    document |= {"rebuilding": state, "checked": checked, "path": output and str(output.absolute())}
    show(
        as_json,
        document,
        "\n".join([_summed_up(found.record), *checked, *[f"Wrote the page {output}."] * bool(output)]),
    )
    if state == "no_base":
        sys.exit(3)


def _rebuild(record: Record) -> tuple[str, str]:
    if not (results := record.results()):
        return "no_result", "The work has no combined result, so there is no tree to rebuild."
    needs = record.changes.needs if record.changes else record.work.base
    try:
        checkout = Checkout.find(Path.cwd()) if needs else None
    except PlaitError as error:
        return "no_checkout", f"The tree was not rebuilt: {error.message} Run this in a checkout that has {needs}."
    require_version()
    try:
        rebuilding.rebuild(record, checkout)
    except rebuilding.BaseMissing as error:
        return "no_base", f"The tree was not rebuilt: {error.message}. {error.hint or 'Fetch it, and run this again.'}"
    if not (result := record.result):
        return "rebuilt", f"The last round has no combined result. Rebuilt {counted(len(results), 'earlier one')}."
    more = [f", through {counted(len(results), 'round')}"] * (len(results) > 1)
    more += [", with the formatter's change as recorded"] * (result.commit != result.combined)
    return "rebuilt", f"Rebuilt the tree {result.tree} from the writers' changes and the base{''.join(more)}."


def _signer(found: file.Evidence) -> str:
    return f"{found.signer} (named {one_line(found.record.work.signed_on, 80)} in the file)"


def _summed_up(record: Record) -> str:
    lines = "\n".join(map(one_line, summary.lines(record)))
    return f"{one_line(record.work.id)}: {headline(record.work.request)}\n{indented(lines)}"


def _document(found: file.Evidence) -> dict[str, object]:
    record, result = found.record, found.record.result
    return {
        "work": record.work.id,
        "signer": found.signer,
        "sha256": found.digest,
        "base": record.work.base,
        "commit": result and result.commit,
        "tree": result and result.tree,
        "summary": summary.lines(record),
    }
