"""The gRPC services that hosts dial."""
