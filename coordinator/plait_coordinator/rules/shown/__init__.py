"""A work as people see it."""
