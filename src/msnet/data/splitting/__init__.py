"""Keeping related pictures on one side of a split."""
