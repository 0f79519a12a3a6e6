"""Combining writers in the object store, and the resolutions of their conflicts."""
