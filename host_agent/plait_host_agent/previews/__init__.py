"""Running a project's dev server for people to look at."""
