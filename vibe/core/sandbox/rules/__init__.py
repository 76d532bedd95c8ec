"""What a process may see and write, whichever back end enforces it."""
