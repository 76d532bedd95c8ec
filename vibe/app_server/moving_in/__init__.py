"""Mistral Vibe's saved conversations. Its folders are only ever read: a copy is what goes on."""
