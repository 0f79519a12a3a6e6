"""From a combined result to a pull request, for one member."""
