"""Where tasks run: a cluster of our own or the user's, and the checks before work starts."""
