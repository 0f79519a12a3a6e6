"""Serving previews, under host names of their own."""
