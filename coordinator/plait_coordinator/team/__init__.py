"""Members, how they sign in, and what they share: hosts, projects and personas."""
