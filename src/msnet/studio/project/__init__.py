"""What the studio stores. No torch and no HTTP here; the format itself is in `msnet.data.project`.

project.py        the one object that the server talks to
opening.py        which folders may become a project, and its lock
items.py          what the user labels at one time: an image, or a tile of a mosaic
class_editor.py   adding, renaming, merging and deleting classes
data_labels.py    the labels that came with the images
label_store.py    an item's labels, their revisions, and saving an edit
edits.py          what an edit does, with rasterise.py; and undo.py takes it back
durable.py        writing so that no crash or full disk loses anything
"""

from msnet.data.project.class_set import UNLABELLED
from msnet.data.project.project_file import ProjectError
from msnet.studio.project.class_editor import LabelClass
from msnet.studio.project.edits import Accept, Brush, Edit, EditError, Erase, Polygon, Redo, Undo
from msnet.studio.project.items import Item
from msnet.studio.project.label_store import ConflictError, Labels, Status
from msnet.studio.project.project import Project

__all__ = [
    "UNLABELLED",
    "Accept",
    "Brush",
    "ConflictError",
    "Edit",
    "EditError",
    "Erase",
    "Item",
    "LabelClass",
    "Labels",
    "Polygon",
    "Project",
    "ProjectError",
    "Redo",
    "Status",
    "Undo",
]
