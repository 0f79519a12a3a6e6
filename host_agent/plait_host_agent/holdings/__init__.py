"""What a host holds: each project's store and copies, and notes."""
