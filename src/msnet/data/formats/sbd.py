"""VOC with the Semantic Boundaries Dataset, split as in the FCN paper and the MSNet paper."""

from pathlib import Path

from msnet.data.discovery.tree import Layout, Pair, Tree, with_suffix
from msnet.data.formats import voc
from msnet.data.formats.array_masks import ArrayFile


def find(tree: Tree) -> Layout | None:
    sizes = {}
    for folder, files in tree.folders.items():
        if folder.name.lower() == "cls":
            sizes[folder] = len(with_suffix(files, ".mat"))
    if not any(sizes.values()) or tree.chosen_masks:
        return None
    home = max(sizes, key=sizes.__getitem__).parent  # the archive's demo has a small `cls` too
    maps, images = voc.files_by_id(tree, home, "cls", ".mat"), voc.files_by_id(tree, home, "img")
    base = voc.find(tree)
    if base:
        base.name = "VOC with SBD"
    layout = base or Layout("SBD")
    layout.classes = voc.CLASSES
    if not (home / "train.txt").is_file():
        message = f"{home / 'train.txt'} is missing, and it defines the validation set. Unpack SBD again."
        layout.findings.fail("missing list", home / "train.txt", message)
        return layout
    sbd_train = set(voc.ids_in(home / "train.txt", maps))
    # Validation is what VOC lists for it and SBD does not train on. VOC's finer mask wins where both exist.
    pairs = {}
    for pair in sorted(layout.pairs, key=lambda pair: pair.split == "val"):
        id_ = pair.image.stem.casefold()
        if id_ in sbd_train:
            pair = pair._replace(split="train")
        pairs[id_] = pair
    if base:
        voc_images: dict[str, Path] = {}
        for voc_home in voc.homes(tree):
            voc_images |= voc.files_by_id(tree, voc_home, "JPEGImages")
        images = voc_images | images
    for id_ in sorted((sbd_train | set(maps)) - set(pairs)):
        if id_ in maps and id_ in images:
            split = "train" if base or id_ in sbd_train else "val"
            pairs[id_] = Pair(images[id_], ArrayFile(maps[id_], "GTcls.Segmentation"), split)
        else:
            lost = home / (f"img/{id_}.jpg" if id_ in maps else f"cls/{id_}.mat")
            layout.findings.fail("missing file", lost, f"{lost} is missing. Unpack SBD again.")
    layout.pairs = list(pairs.values())
    if base:
        layout.findings.decide(
            "Validation is VOC's, less the images in SBD's train list; all others are train."
        )
    return layout
