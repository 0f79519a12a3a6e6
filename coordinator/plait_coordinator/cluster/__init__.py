"""Replicas: which are alive, and how they reach each other. The database decides; Redis only carries."""
