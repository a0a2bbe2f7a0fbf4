"""Finding a folder's files, and pairing images with labels by their names."""
