"""Configuration: its schema, layers, profiles, keys and trust."""
