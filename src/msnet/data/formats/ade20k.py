"""ADE20K's scene parsing benchmark: ordinary folders, with ids 1 to 150 and 0 for "ignore"."""

from msnet.data.classes.class_files import ClassList, ListedClass, read_class_file
from msnet.data.discovery.tree import Layout, Tree
from msnet.data.formats import folders

_NAME_TABLE = "objectInfo150.txt"


def find(tree: Tree) -> Layout | None:
    tables = tree.named(_NAME_TABLE.lower())
    beside = tree.root.parent / _NAME_TABLE
    if not tables and beside.is_file():
        tables = [beside]
    if not tables and not _is_official(tree):
        return None
    layout = folders.find(tree)
    if not layout:
        return None
    own_table = tables and tables[0].is_relative_to(tree.root)
    if not own_table and not all(pair.image.name.upper().startswith("ADE_") for pair in layout.pairs):
        return None  # some other data that lies near it
    entries = [ListedClass("other", 0, ignore=True)]
    if tables:
        entries += read_class_file(tables[0]).entries
        layout.findings.use(tables[0])
    else:
        entries += [ListedClass(f"class {n}", n) for n in range(1, 151)]
    layout.name = "ADE20K"
    layout.classes = ClassList("ADE20K's classes", tuple(entries))
    return layout


def _is_official(tree: Tree) -> bool:
    return any("adechallengedata2016" in map(str.lower, folder.parts) for folder in tree.folders)
