"""Checks that a reading makes sense."""
