"""Generated from host.proto by `make proto`."""
