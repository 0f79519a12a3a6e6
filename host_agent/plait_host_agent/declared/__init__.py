"""What a host's owner declares by command: model endpoints and MCP servers. Their keys never leave the host."""

from plait_host_agent.declared.kinds import Endpoint, Server
from plait_host_agent.declared.shelves import endpoints, servers

__all__ = ["Endpoint", "Server", "endpoints", "servers"]
