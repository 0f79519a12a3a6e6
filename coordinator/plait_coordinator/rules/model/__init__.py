"""What is stored: a work, its team and its hosts."""
