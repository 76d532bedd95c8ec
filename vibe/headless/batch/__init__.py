"""`vibe batch`: a file of tasks, many at once, here or on a cluster."""
