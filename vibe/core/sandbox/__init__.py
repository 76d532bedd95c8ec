"""Where every process starts, and the boundary that holds it."""
