"""What this host belongs to: a coordinator, and projects."""
