"""Taking files as a commit."""
