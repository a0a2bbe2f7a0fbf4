"""Lists and tables that say which images are in which split."""
