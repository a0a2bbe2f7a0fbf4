"""Telling a project from any other folder. The exported runner ships this, so it needs the standard library alone."""

from pathlib import Path

PROJECT_FILE, PROJECT_LOCK = "project.json", ".msnet-project.lock"
VERSION_KEY = "msnet_project"
_MOST_BYTES = 2**20


def is_project(folder: Path) -> bool:
    """Other programs write a project.json too. Ours is known by its content, or if damaged, by the lock beside it."""
    try:
        with (folder / PROJECT_FILE).open("rb") as file:
            content = file.read(_MOST_BYTES)
    except OSError:
        return False
    return f'"{VERSION_KEY}"'.encode() in content or (folder / PROJECT_LOCK).exists()
