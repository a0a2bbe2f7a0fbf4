"""What the user can say about a data folder, where its files do not say it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

from msnet.errors import SettingsError

# The rest names files, or holds for one folder alone. What a class file says is remembered in the class table itself.
_REMEMBERED = ("ignore", "keep", "unlabelled", "undrawn", "line_width", "class_attribute")


@dataclass(frozen=True)
class DataOptions:
    """How to read a data folder. The defaults work everything out from the files."""

    classes: Path | None = None  # a class file, in place of the one in the folder
    ignore: tuple[int | str, ...] = ()  # values, colours or class names to leave out of loss and scores
    images: str | Path | None = None  # a folder or a pattern, where the layout cannot be worked out
    masks: str | Path | None = None
    keep: tuple[int | str, ...] = ()  # values, colours or names that are classes, whatever they look like
    unlabelled: Literal["background", "skip"] | None = None  # photos with no label file
    undrawn: Literal["background", "ignore"] | None = None  # pixels that no shape covers
    line_width: int | None = None  # of LabelMe's lines and points, in pixels
    class_attribute: str | None = None  # the attribute or column of the shapes that holds the class
    mask_names: Literal["classes", "one-class"] | None = None  # what masks/cat and x-dog.png stand for
    mask_orientation: Literal["upright", "stored"] | None = None  # beside photos that EXIF turns
    resize_masks: bool | None = None  # stretch labels of another size over their photos
    ignore_georeference: bool | None = None  # no checks of where masks and splits lie on the map
    split_lists: str | None = None  # a file or a pattern that picks one of several folds; or "none"

    def __post_init__(self) -> None:
        if self.line_width is not None and not 1 <= self.line_width <= 1000:
            raise SettingsError(f"--line-width is {self.line_width}. Give 1 to 1000 pixels.")

    def remembered(self) -> dict[str, Any]:
        """The options that a run keeps, as plain JSON with no paths."""
        given = {name: getattr(self, name) for name in _REMEMBERED if getattr(self, name)}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in given.items()}

    def with_remembered(self, stored: Mapping[str, Any]) -> Self:
        """These options, with a run's where these say nothing. Lists are joined."""
        changes: dict[str, Any] = {}
        for name in _REMEMBERED:
            own = getattr(self, name)
            if isinstance(own, tuple):
                changes[name] = tuple(dict.fromkeys([*stored.get(name, ()), *own]))
            elif own is None:
                changes[name] = stored.get(name)
        return replace(self, **changes)
