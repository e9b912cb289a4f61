"""From what the user typed to labelled image files: listing, archives, layouts and tables."""
