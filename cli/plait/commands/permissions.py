"""What is always allowed on this host."""

import click

from plait.commands import options
from plait.context import Context
from plait.output import show, table
from plait_proto.errors import invalid


@click.command
@click.option("--forget", type=click.IntRange(1), multiple=True, metavar="N", help="Ask about this one again.")
@options.as_json
def permissions(forget: tuple[int, ...], as_json: bool) -> None:
    """List what is always allowed in this project, on this host."""
    from plait_host_agent.running.permissions import allowed, set_allowed

    context = Context()
    path = context.home.host.allowed(context.link.project) if context.link else None
    likes = allowed(path) if path else []
    if forget:
        if not path or max(forget) > len(likes):
            raise invalid(f"There is no rule {max(forget)}.", "List them with `plait permissions`.")
        set_allowed(path, likes := [like for number, like in enumerate(likes, 1) if number not in forget])
    show(as_json, likes, table(("N", "ALLOWED"), enumerate(likes, 1)) if likes else "Nothing is always allowed here.")
