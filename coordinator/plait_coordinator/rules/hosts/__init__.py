"""What a work asks of its hosts, and what their reports do to it."""
