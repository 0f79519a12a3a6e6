"""A work's evidence: what it records, the signed file, and how both are shown."""
