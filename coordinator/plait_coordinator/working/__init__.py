"""Making, steering and reading works, for one member."""
