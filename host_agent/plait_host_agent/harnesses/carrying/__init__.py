"""Carrying a conversation to another host: what was said and done, and nothing of how the tool was set up."""
