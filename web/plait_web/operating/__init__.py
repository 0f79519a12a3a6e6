"""What keeps a coordinator in service: probes, metrics, logs, limits and an orderly end."""
