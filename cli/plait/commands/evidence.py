"""A work's evidence: writing it, and checking it offline."""

import re
from pathlib import Path

import click

from plait.commands import options
from plait_proto.errors import PlaitError, invalid

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command
@options.work
@click.option("--output", "-o", type=_FILE, metavar="FILE", help="Default: WORK.evidence, or WORK.html.")
@click.option("--html", is_flag=True, help="Write the page and not the signed file, as for a FILE that ends in .html.")
@click.option("--verify", type=_FILE, metavar="FILE", help="Check it offline, and rebuild its result in this checkout.")
@click.option(
    "--signer", metavar="FINGERPRINT", help="With --verify: the host that must have signed, from `plait hosts`."
)
@options.as_json
def evidence(
    work: str | None, output: Path | None, html: bool, verify: Path | None, signer: str | None, as_json: bool
) -> None:
    """Write a work's signed record, or check one."""
    from plait import attesting  # or `plait --help` would load it

    html = html or bool(output and output.suffix.lower() in (".html", ".htm"))
    if output and not output.parent.is_dir():
        raise invalid(f"There is no folder {output.parent}.")
    if output and output.exists() and not output.is_file():
        raise invalid(f"{output} is not a regular file.", "Name one.")
    if not verify:
        if signer is not None:
            raise invalid("--signer goes with --verify.")
        return attesting.write(work, output, html, as_json)
    if work:
        raise invalid("--verify takes no work: the file says which it is about.")
    if output and (not html or output.resolve() == verify.resolve()):
        raise invalid("With --verify, --output is for the page.", "Name another file, which ends in .html.")
    if signer is not None and not re.fullmatch("[0-9a-f]{32}", signer := signer.strip().lower()):
        raise PlaitError("The signer does not match: a fingerprint has 32 hexadecimal digits.", "See `plait hosts`.")
    return attesting.verify(verify, signer, output or (Path(f"{verify.name}.html") if html else None), as_json)
