"""First run: choosing a provider, or running a model on this machine."""
