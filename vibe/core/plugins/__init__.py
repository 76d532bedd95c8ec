"""Plugins in the formats of Agent Plugins, Claude Code and Codex."""
