"""Claude Code, driven over its stream-json protocol."""

from plait_host_agent.harnesses.claude.harness import Claude

__all__ = ["Claude"]
