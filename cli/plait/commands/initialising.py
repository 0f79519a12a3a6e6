"""Making copies work, and what they cost in disk: init and prune."""

import click

from plait.commands import options
from plait.context import Context
from plait.output import confirm, say, show, table
from plait_proto.errors import invalid


@click.command
@click.option("--dry-run", is_flag=True, help="Try it and show it, but write nothing.")
@options.yes
@options.as_json
def init(dry_run: bool, yes: bool, as_json: bool) -> None:
    """Propose a plait.toml for this project, and try it in a copy. If there is one, only try it."""
    import asyncio

    from plait_host_agent.workshop import proposing, trying
    from plait_proto import project_file

    if dry_run and yes:
        raise invalid("Choose one of --dry-run and --yes.")
    context = Context()
    checkout, head = context.checkout, context.checkout.head()
    path = checkout.root / project_file.NAME
    if existing := path.exists():
        commands = proposing.of(project := project_file.load(checkout.root))
    else:
        commands = proposing.propose(checkout)
        project = project_file.ProjectFile(local_files=proposing.local_files(checkout))
    confined = None
    if commands:
        say(f"Trying {'its' if existing else 'these'} commands in a copy of {head[:10]}, without uncommitted edits.")
        confined = asyncio.run(trying.each(context.home.host, checkout, project, commands, say))
    passed = sum(not command.problem for command in commands)
    summary = f"{passed} of {len(commands)} passed." if commands else "There was nothing to try."
    text = None if existing else proposing.text(commands, project.local_files)
    if written := bool(text and not dry_run):
        say(f"\n{text}")
        confirm(f"{summary} Write this to {path}?", yes)
        with path.open("x", encoding="utf-8") as file:
            file.write(text or "")
        summary += f" Wrote {path}."
    steps = [
        {"name": c.name, "kind": c.kind, "run": c.run, "passed": not c.problem, "reason": c.problem, "output": c.output}
        for c in commands
    ]
    document = {"path": str(path), "text": text, "written": written, "confined": confined, "steps": steps}
    if text and dry_run:
        say(f"{summary}\n")
    show(as_json, document, text.rstrip() if text and dry_run else summary)
    raise SystemExit(int(existing and passed < len(commands)))


@click.command
@click.option("--dry-run", is_flag=True, help="Only show it.")
@options.as_json
def prune(dry_run: bool, as_json: bool) -> None:
    """Show what takes this machine's disk, and free what can be made again. It never touches a work."""
    from plait_host_agent.workshop import disk

    uses = disk.survey(Context().home.host, free=not dry_run)
    total, fate = sum(use.bytes for use in uses if not use.stays), "can be freed" if dry_run else "freed"
    rows = [(use.what, f"{use.bytes / 1e6:,.1f} MB", f"kept: {use.stays}" if use.stays else fate) for use in uses]
    document = {"freed": 0 if dry_run else total, "freeable": total, "uses": list(map(vars, uses))}
    show(as_json, document, f"{table(('WHAT', 'SIZE', 'STATE'), rows)}\n\n{total / 1e6:,.1f} MB {fate}.")
