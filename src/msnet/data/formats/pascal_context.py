"""PASCAL-Context: VOC 2010's images and lists, and label maps with 459 ids, of which 59 are the classes."""

from msnet.data.classes.class_files import ClassList, ListedClass
from msnet.data.discovery.tree import Layout, Pair, Tree, with_suffix
from msnet.data.formats import voc
from msnet.data.formats.array_masks import ArrayFile

# The usual 59 names, with their ids among the 459 (where diningtable is "table", bedcloth "bedclothes"
# and clothes "cloth").
_IDS = """
aeroplane=2 bicycle=23 bird=25 boat=31 bottle=34 bus=45 car=59 cat=65 chair=72 cow=98 diningtable=397 dog=113
horse=207 motorbike=258 person=284 pottedplant=308 sheep=347 sofa=368 train=416 tvmonitor=427 bag=9 bed=18
bench=22 book=33 building=44 cabinet=46 ceiling=68 clothes=80 computer=85 cup=104 door=115 fence=144 floor=158
flower=159 food=162 grass=187 ground=189 keyboard=220 light=232 mountain=259 mouse=260 curtain=105
platform=296 sign=355 plate=295 road=324 rock=326 shelves=349 sidewalk=354 sky=360 snow=366 bedcloth=19
track=415 tree=420 truck=424 wall=440 water=445 window=454 wood=458
"""


def _classes() -> ClassList:
    entries = [ListedClass("background", value, ignore=True) for value in range(460)]
    for item in _IDS.split():
        name, value = item.split("=")
        entries[int(value)] = ListedClass(name, int(value), ignore=False)
    return ClassList("PASCAL-Context's classes", tuple(entries))


CLASSES = _classes()


def find(tree: Tree) -> Layout | None:
    maps = {}
    for file in with_suffix(tree.files, ".mat"):
        if file.parent.name.lower() == "trainval":
            maps[file.stem.casefold()] = file
    homes = voc.homes(tree)
    if not maps or not homes or tree.chosen_masks:
        return None
    home = next((home for home in homes if "2010" in home.name), homes[0])
    images = voc.files_by_id(tree, home, "JPEGImages")
    lists = voc.files_by_id(tree, home, "ImageSets/Main", ".txt")
    layout = Layout("PASCAL-Context", classes=CLASSES)
    for split in ("train", "val"):
        if split not in lists:
            lost = home / f"ImageSets/Main/{split}.txt"
            layout.findings.fail("missing list", lost, f"{lost} is missing. Unpack VOC 2010 again.")
            continue
        for id_ in voc.ids_in(lists[split], images):
            if id_ in images and id_ in maps:
                layout.pairs.append(Pair(images[id_], ArrayFile(maps[id_], "LabelMap"), split))
            else:
                what = f"{id_}.mat" if id_ in images else f"{id_}.jpg"
                message = f"{what}, which {lists[split]} lists, is missing. Unpack the archives again."
                layout.findings.fail("missing file", lists[split], message)
    layout.findings.decide("PASCAL-Context has 59 classes, or 60 with --keep background for all the rest.")
    return layout
