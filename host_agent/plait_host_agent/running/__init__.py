"""An attempt on its host, from its prompt to its checkpoint."""
