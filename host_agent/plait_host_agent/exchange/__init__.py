"""Items on their way between hosts."""
