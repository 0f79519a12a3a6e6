"""MCP servers for agents. A tool talks to each through the daemon, which holds the keys and the allowlist."""

from plait_host_agent.mcp.serving import gateway, markers

__all__ = ["gateway", "markers"]
