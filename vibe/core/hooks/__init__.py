"""Programs of the user and of plugins that watch and gate a conversation."""
