"""Finding the daemons behind an endpoint, and the one that has a room."""
