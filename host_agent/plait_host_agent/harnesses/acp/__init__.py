"""The tools that speak the Agent Client Protocol.

`agent.py` is the harness, `run.py` one run of it, and `session.py` the protocol. A tool's own file overrides what
`quirks.py` lists.
"""

from plait_host_agent.harnesses.acp.antigravity import Antigravity
from plait_host_agent.harnesses.acp.declared import Declared
from plait_host_agent.harnesses.acp.endpoint import Endpoint
from plait_host_agent.harnesses.acp.gemini import Gemini
from plait_host_agent.harnesses.acp.hermes import Hermes
from plait_host_agent.harnesses.acp.opencode import OpenCode

__all__ = ["Antigravity", "Declared", "Endpoint", "Gemini", "Hermes", "OpenCode"]
