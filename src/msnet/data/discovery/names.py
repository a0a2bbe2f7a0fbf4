"""What the words in folder and file names say: split, image or mask, or neither."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import Literal, NamedTuple

Role = Literal["image", "mask"]

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev", "eval", "evaluation"), "val"),
    **dict.fromkeys(("test", "testing", "holdout", "heldout"), "test"),
}
_NNUNET = {"r": "train", "s": "test"}
_IMAGE = "image|img|jpegimage|pngimage|photo|picture|pic|rgb|leftimg8bit|frame|raw|original|input|sat|im"
_MASK = (
    "mask|msk|label|lbl|annotation|annot|anno|ann|gt|gtfine|groundtruth|truth|seg|segmap|segmentation|"
    "segmentationclass|semantic|target|trimap|manual|labelid|pixelmap"
)
_SPLIT = "|".join(sorted(_SPLITS, key=len, reverse=True))
_WORD = re.compile(
    rf"(?P<before>{_SPLIT})?(?:(?:(?P<image>{_IMAGE})|(?P<mask>{_MASK}))s?)?(?P<after>{_SPLIT})?"
    r"(?:set|data)?(?P<rest>\d\w*)?"
)
_PLURAL = re.compile(r"(test|val|validation|eval|evaluation|holdout)(?:set)?s(\d*)")
# Things that lie beside a data set, with its file names, and are neither its images nor its labels.
_ASIDE = (
    "pred preds prediction predictions predicted output outputs result results overlay overlays vis viz "
    "visual visualization visualisation visualizations preview previews thumbnails thumbs color colour "
    "colored coloured instance instances instanceids inst segmentationobject segmentationclassvisualization "
    "segmentationobjectvisualization depth old backup bak unlabeled unlabelled"
)
ASIDE = frozenset(_ASIDE.split())


class Meaning(NamedTuple):
    role: Role | None
    split: str | None
    rest: tuple[str, ...]  # the words that say neither, which an image and its mask have in common


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())


def _humps(name: str) -> list[str]:
    """The words, with `RawImages` or `defaultannot` as two."""
    parts = []
    name = re.sub(r"(?i)(h[oe]ld)[ _-](?=out(?![a-z]))", r"\1", name)
    name = re.sub(rf"(?i)^([xy])(?=(?:{_SPLIT})$)", r"\1 ", name)  # xtrain
    for word in re.findall(r"[^\W_]+", name):
        # nnU-Net's imagesTr and labelsTs. On their own these letters could mean anything.
        plain = re.sub(r"^(images|labels)t([rs])$", lambda m: m[1] + _NNUNET[m[2]], word.casefold())
        if plain in ASIDE or _WORD.fullmatch(plain):
            parts.append(plain)
        else:
            parts += words(re.sub(r"(?<=[a-z])(?=[A-Z]|annot$)", " ", word))
    return parts


def is_aside(name: str) -> bool:
    return not ASIDE.isdisjoint(_humps(name))


@lru_cache(maxsize=4096)
def meaning(name: str) -> Meaning:
    """One name, such as `trainannot`, `val2017`, `imagesTr` or `Tile 1_masks`."""
    roles: set[Role] = set()
    splits: set[str] = set()
    rest: list[str] = []
    for word in _humps(re.sub(r"^\w\. ", "", name)):  # "2. Masks" is numbered to sort, not as a tile is
        match = _WORD.fullmatch(word)
        if not match:
            if word not in ("ground", "dir"):
                rest.append(word)
            continue
        if match["image"]:
            roles.add("image")
        if match["mask"]:
            roles.add("mask")
        for part in (match["before"], match["after"]):
            if part:
                splits.add(_SPLITS[part])
        if match["rest"]:
            rest.append(match["rest"])
    split = splits.pop() if len(splits) == 1 else None
    return Meaning(_overall_role(roles), split, tuple(rest))


def _overall_role(roles: Collection[Role]) -> Role | None:
    """A name that says both, as `image_masks` does, is a mask's."""
    if "mask" in roles:
        return "mask"
    if roles:
        return "image"
    return None


def letter_role(name: str) -> Role | None:
    """`x_train` and `trainY`, as machine learning's courses name inputs and targets."""
    roles: dict[tuple[str, ...], Role] = {("x",): "image", ("y",): "mask"}
    return roles.get(meaning(name).rest)


def plural_meaning(name: str) -> Meaning:
    """With `tests` read as `test`. On its own such a name may be anything, as `blood_tests` is."""
    singular = []
    for word in _humps(name):
        plural = _PLURAL.fullmatch(word)
        if plural:
            word = plural[1] + plural[2]
        singular.append(word)
    return meaning(" ".join(singular))


def split_named(name: str) -> str:
    """ "val" for `val2017` or `Validation`; any other name as it is."""
    return meaning(name).split or plural_meaning(name).split or name.casefold()


def stem_meaning(stem: str) -> tuple[Role | None, tuple[str, ...]]:
    """A file's role by the first or last word of its name, and the name without such words."""
    parts = words(stem)
    roles: list[Role] = []
    for end in (-1, 0):
        while parts:
            word = parts[end]
            role, split, rest = meaning(word)
            if word in ("l", "m", "lab") and end == -1 and len(parts) > 1:
                role = "mask"
            elif not role or split:
                break
            roles.append(role)
            if role and meaning(word).role and rest and (len(parts) == 1 or end == 0):  # img2d, mask07_a
                parts[end] = rest[0]
                break
            del parts[end]
    return _overall_role(roles), tuple(parts)
