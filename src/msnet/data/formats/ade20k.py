"""ADE20K's scene parsing benchmark: ordinary folders, with ids 1 to 150 and 0 for "ignore"."""

from msnet.data.classes.class_files import ClassList, ListedClass, read_class_file
from msnet.data.discovery.tree import Layout, Tree
from msnet.data.formats import folders

_NAME_TABLE = "objectInfo150.txt"


def find(tree: Tree) -> Layout | None:
    tables = tree.named(_NAME_TABLE.lower()) or [p for p in [tree.root.parent / _NAME_TABLE] if p.is_file()]
    official = any(part.lower() == "adechallengedata2016" for folder in tree.folders for part in folder.parts)
    if not (tables or official) or not (layout := folders.find(tree)):
        return None
    own_table = tables and tables[0].is_relative_to(tree.root)
    if not own_table and not all(pair.image.name.upper().startswith("ADE_") for pair in layout.pairs):
        return None  # some other data that lies near it
    entries = (
        read_class_file(tables[0]).entries
        if tables
        else [ListedClass(f"class {n}", n) for n in range(1, 151)]
    )
    layout.findings.use(*tables[:1])
    layout.name = "ADE20K"
    layout.classes = ClassList("ADE20K's classes", (ListedClass("other", 0, ignore=True), *entries))
    return layout
