"""`plait demo`: the whole flow on a sample project, with scripted agents."""
