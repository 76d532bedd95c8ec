"""`vibe-acp`: the app server's client, translated into the Agent Client Protocol."""
