"""The ways to add rounds to a work. The one scheduler runs them all."""
