"""Layouts and exports. Each has a reader, `find(tree) -> Layout | None`, in a file of its own."""

from msnet.data.formats import ade20k, cityscapes, folders, nnunet, pascal_context, sbd, unread, vector
from msnet.data.formats.tools import coco, cvat, label_studio, labelme, panoptic, supervisely, via, yolo

BENCHMARK_READERS = (pascal_context.find, sbd.find, cityscapes.find, ade20k.find)
# Known by their file names: the first that answers is right.
FIXED_READERS = (*BENCHMARK_READERS, nnunet.find)
# A folder may hold several of these, so all are asked. Of those that agree, the first is read.
READERS = (
    labelme.find,
    folders.find,
    coco.find,
    panoptic.find,
    yolo.find,
    cvat.find,
    via.find,
    supervisely.find,
    label_studio.find,
    vector.find,
    unread.find,
)
