"""Settling one class table from the labels, the class files and the options."""
