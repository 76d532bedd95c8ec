"""The engine. It knows no terminal and no editor."""
