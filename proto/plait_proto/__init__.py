"""The host protocol, and the few types that both of its ends share."""
