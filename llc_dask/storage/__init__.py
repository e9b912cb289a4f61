"""Files on a disk or behind a URL, and the folders that we write into."""
