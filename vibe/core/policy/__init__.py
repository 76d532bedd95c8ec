"""Who may do what: rulings on needs, the reading of shell commands, and saved grants."""
