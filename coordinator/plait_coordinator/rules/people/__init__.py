"""What people may ask of a work, and what that does to it."""
