"""The coding tools that a host can run, behind one interface."""
