"""A user's own task, put to the user's own models on this machine."""
