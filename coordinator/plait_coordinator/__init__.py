"""Rules, store, scheduling and the gRPC service. Never runs git and never holds code."""
