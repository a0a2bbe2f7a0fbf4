"""Layouts and exports. Each has a reader, `find(tree) -> Layout | None`, in a file of its own."""

from msnet.data.formats import ade20k, cityscapes, coco, folders, labelme, pascal_context, sbd, yolo

# Known by their file names: the first that answers is right.
FIXED_READERS = (pascal_context.find, sbd.find, cityscapes.find, ade20k.find)
# A folder may hold several of these, so all are asked. Of those that agree, the first is read.
READERS = (labelme.find, folders.find, coco.find, yolo.find)
