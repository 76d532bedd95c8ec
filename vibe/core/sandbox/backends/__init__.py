"""What each operating system offers to enforce a plan."""
