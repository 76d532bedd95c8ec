"""Records what each call changed on disk, and takes it back."""
