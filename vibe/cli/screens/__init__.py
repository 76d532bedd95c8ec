"""Menus, forms and questions, shown between the transcript and the status line."""
