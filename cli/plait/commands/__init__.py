"""The commands. They only translate between a terminal and the API."""
