"""Keeps whatever runs in a copy from writing outside it, and from reading the host's secrets."""

from plait_host_agent.confinement.places import temporary_folders
from plait_host_agent.confinement.sandbox import Sandbox, unavailable

__all__ = ["Sandbox", "temporary_folders", "unavailable"]
