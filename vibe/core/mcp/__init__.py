"""MCP servers and their tools. Only `connection` and what it imports load the SDK."""
