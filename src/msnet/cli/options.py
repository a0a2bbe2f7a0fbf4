"""Flags that several commands share."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

if TYPE_CHECKING:
    from msnet.data import DataOptions

Switch = Annotated[bool, Parameter(negative=())]  # a flag with no --no- form


@Parameter(name="*", group="Reading the data")
@dataclass(frozen=True, kw_only=True)
class DataFlags:
    classes: Path | None = None
    """A file that lists the classes (CSV, text, JSON or YAML), in place of the folder's own."""

    ignore: tuple[str, ...] = ()
    """A mask value, colour or class name to leave out of training and scores. May be repeated."""

    keep: tuple[str, ...] = ()
    """A value, colour or name that is a class, though it looks like "ignore" (255, void). May be repeated."""

    images: str | None = None
    """The images' folder, or a pattern such as '*_photo.png', where the layout cannot be worked out."""

    masks: str | None = None
    """The labels' folder or file, or a pattern such as '*_truth.png'."""

    split_lists: str | None = None
    """Where lists split the images in several ways: a file, a pattern such as 'fold0_*', or none."""

    unlabelled: Literal["background", "skip"] | None = None
    """What a photo with no label file is: all background, or not yet labelled."""

    undrawn: Literal["background", "ignore"] | None = None
    """What pixels outside every shape are: background (the default), or ignored, for partial labels."""

    line_width: int | None = None
    """Width in pixels of LabelMe's lines and points (default 10)."""

    class_attribute: str | None = None
    """The attribute or column of the shapes that holds the class."""

    mask_names: Literal["classes", "one-class"] | None = None
    """Whether binary masks such as masks/cat/x.png and x-dog.png are a class for each name, or all one."""

    mask_orientation: Literal["upright", "stored"] | None = None
    """Where EXIF turns a photo: whether its labels fit it as a viewer shows it, or its stored pixels."""

    resize_masks: Switch = False
    """Stretch labels of another size over their photos."""

    ignore_georeference: Switch = False
    """Do not check on the map that masks lie on their photos, and that splits share no ground."""

    def options(self) -> "DataOptions":
        from msnet.data import DataOptions

        def typed(texts: tuple[str, ...]) -> tuple[int | str, ...]:
            return tuple(int(text) if text.removeprefix("-").isdecimal() else text for text in texts)

        given = {name: value for name, value in vars(self).items() if value is not False}
        return replace(DataOptions(**given), ignore=typed(self.ignore), keep=typed(self.keep))


NO_FLAGS = DataFlags()
