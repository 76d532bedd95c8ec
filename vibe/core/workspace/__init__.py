"""The folders that the agent works in: what they hold, and what in them is guarded."""
