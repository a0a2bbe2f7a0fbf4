"""Layouts and exports. Each has a reader, `find(tree) -> Layout | None`, in a file of its own."""
