"""Trouble between writers, seen in the object store before they are combined."""
