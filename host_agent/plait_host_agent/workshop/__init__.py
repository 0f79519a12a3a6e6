"""The project's own commands in copies: setup, checks, the formatter and hooks."""
