"""Codex, driven through its app server."""

from plait_host_agent.harnesses.codex.harness import Codex

__all__ = ["Codex"]
