"""Formats that are not read. Each is refused by its name, with a way to one that is."""

import zipfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msnet.data.discovery.tree import Layout, Tree, by_folder, mentions

_SLICES = "Save each slice and its labels as PNG or TIFF files of the same name, in images/ and masks/."
_BOXES = "Boxes do not outline objects. Draw polygons or masks, and export them as COCO JSON or PNG masks."
_TO_MASKS = "Save the labels as PNG masks that are named as their images, in masks/."
_ROIS = (
    "In Fiji, fill the ROIs on a blank image with one value for each class, and save it as a PNG in masks/."
)
_ARCHIVE = "Write its images and masks out as files of the same name, in images/ and masks/."
_OTHERWISE = "If the data is in other files, name them with --images and --masks."


class _Format(NamedTuple):
    name: str
    endings: str
    texts: tuple[str, ...]  # that such a file holds
    fix: str


_FORMATS = (
    _Format("LabelMe XML", ".xml", ("<annotation", "<polygon", "<pt>"), "Convert it to CVAT XML in CVAT."),
    _Format("Pascal VOC XML", ".xml", ("<annotation", "<bndbox"), _BOXES),
    _Format("ASAP XML", ".xml", ("<ASAP_Annotations",), _TO_MASKS),
    _Format("Aperio ImageScope XML", ".xml", ("<Annotations", "<Vertex"), _TO_MASKS),
    _Format("KML", ".kml .kmz", (), "Save it as GeoJSON or a GeoPackage in QGIS."),
    _Format("a Labelbox export", ".ndjson .json", ('"data_row"',), "Convert it to COCO JSON, or download its masks."),
    _Format("a Labelbox export", ".json", ('"Labeled Data"',), "Convert it to COCO JSON, or download its masks."),
    _Format("V7 Darwin JSON", ".json", ('"annotations"', '"slot_names"'), "Export it as COCO or Semantic Mask."),
    _Format("V7 Darwin JSON", ".json", ('"annotations"', '"original_filename"'), "Export it as COCO or Semantic Mask."),
    _Format("a VIA 3 project", ".json", ('"vid_list"', '"metadata"'), "Draw still images in VIA 2, and export JSON."),
    _Format("Datumaro JSON", ".json", ('"items"', '"label_id"'), "Export it as COCO 1.0 or CVAT for images 1.1."),
    _Format("Supervisely video", ".json", ('"framesCount"', '"figures"'), "Convert it to an images project."),
    _Format("SuperAnnotate JSON", ".json", ('"instances"', '"classId"'), "Export it as COCO JSON."),
    _Format("Scalabel JSON", ".json", ('"poly2d"',), "Convert it to PNG masks or COCO JSON with Scalabel's tools."),
    _Format("Cityscapes polygons", ".json", ('"imgHeight"', '"polygon"'), "Make labelIds PNGs with cityscapesScripts."),
    _Format("Create ML JSON", ".json", ('"annotations"', '"coordinates"', '"width"'), _BOXES),
    _Format("a Label Studio CSV", ".csv .tsv", ("annotation_id", "annotator"), "Export it as JSON or JSON-MIN."),
    _Format("a table of run lengths", ".csv", ("EncodedPixels",), _TO_MASKS),
    _Format("a table of boxes", ".csv", ("xmin", "ymax"), _BOXES),
    _Format("NIfTI", ".nii .nii.gz", (), _SLICES),
    _Format("DICOM", ".dcm .dicom", (), _SLICES),
    _Format("an NRRD, MetaImage or MRC volume", ".nrrd .nhdr .mha .mhd .mrc", (), _SLICES),
    _Format("a microscope's own file", ".czi .nd2 .lif .lsm .oib .ims", (), "Save it as TIFF in Fiji."),
    _Format("a whole slide", ".svs .ndpi .mrxs", (), "Export tiles and their masks from QuPath, as PNG or TIFF."),
    _Format("an ImageJ ROI", ".roi", (), _ROIS),
    _Format("an ilastik project", ".ilp", (), "Export its Labels as TIFF or PNG into masks/, and give --ignore 0."),
    _Format("a QuPath project", ".qpproj .qpdata", (), "Export the annotations as labelled PNG images."),
    _Format("TFRecord", ".tfrecord .tfrecords .tfrec .record", (), "Export the data set as COCO JSON or PNG masks."),
    _Format("HDF5", ".h5 .hdf5", (), _ARCHIVE),
    _Format("a Parquet or Arrow table", ".parquet .arrow", (), _ARCHIVE),
    _Format("a layered drawing", ".psd .xcf .svg", (), _TO_MASKS),
    _Format("an image of another type", ".heic .heif .avif .jp2 .exr .dng .ppm .pgm", (), "Save it as PNG or TIFF."),
)  # fmt: skip
_ROI_SET = _Format("a set of ImageJ ROIs", ".zip", (), _ROIS)


def find(tree: Tree) -> Layout | None:
    """A layout with no pairs, whose problems are shown where no other reader finds any."""
    layout, named = Layout("a format that is not read"), set()
    for files in by_folder(tree.chosen_masks or tree.files).values():
        samples: dict[str, list[Path]] = {}
        for file in files:
            samples.setdefault(file.suffix.lower(), []).append(file)
        for file in (file for group in samples.values() for file in group[:4]):
            found = _format_of(file)
            if found and found.name not in named:
                named.add(found.name)
                message = f"{file} is {found.name}, which is not read. {found.fix} {_OTHERWISE}"
                layout.findings.fail("format not read", file, message)
    return layout if named else None


def _format_of(file: Path) -> _Format | None:
    name = file.name.lower()
    if name.endswith(".zip"):
        with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
            if any(member.endswith(".roi") for member in archive.namelist()):
                return _ROI_SET
    for known in _FORMATS:
        if name.endswith(tuple(known.endings.split())) and (not known.texts or mentions(file, *known.texts)):
            return known
    return None
