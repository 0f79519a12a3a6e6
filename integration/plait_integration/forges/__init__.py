"""The services that hold pull requests: finding one from a remote, signing in, and its API."""
