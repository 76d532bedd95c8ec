"""Custom Python tools, in the form that Mistral Vibe 2 defined."""
