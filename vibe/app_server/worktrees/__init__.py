"""`--worktree`: a checkout of its own for a conversation."""
