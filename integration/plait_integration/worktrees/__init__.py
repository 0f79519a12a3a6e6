"""Laying a commit out as files."""
