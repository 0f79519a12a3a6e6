"""From an accepted result to one branch and one pull request, and what comes back from there."""
