"""Comparing the writers of a project while they work."""
