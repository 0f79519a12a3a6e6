"""Stand-ins for GitHub and GitLab on loopback, held to descriptions of their APIs."""
