"""The life of a process, from a sandbox built ahead of it to the end of its last child."""
