"""What each command does, from checked options to written results."""
