"""The conversation on screen. Only what is near the viewport is ever laid out."""
