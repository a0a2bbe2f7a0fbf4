"""Reading label files, and the facts that are kept about each pair."""
