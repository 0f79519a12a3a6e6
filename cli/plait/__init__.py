"""The plait command and the Python client."""
