import zipfile

import pytest

from tests.data.builders import faults, folder, look, photo, read, save, valued


@pytest.mark.parametrize(
    ("file", "content", "name"),
    [
        ("Annotations/0.xml", "<annotation><object><bndbox/></object></annotation>", "Pascal VOC XML"),
        ("labels/0.nii.gz", "", "NIfTI"),
        ("0.DCM", "", "DICOM"),
        ("project.ilp", "", "ilastik"),
        ("0.kml", "<kml/>", "KML"),
        ("export.ndjson", '{"data_row": {}}', "Labelbox"),
        ("0.json", '{"item": {}, "annotations": [{"slot_names": ["0"]}]}', "Darwin"),
        ("train.tfrecord", "", "TFRecord"),
    ],
)
def test_a_format_is_refused_by_name_unless_masks_are_there_too(tmp_path, file, content, name):
    save(tmp_path / "images/0.png", photo(0))
    save(tmp_path / file, content)
    assert name in faults(look(tmp_path))[0].message
    assert read(folder(tmp_path, valued(0, 1))).found == {"all": 3}


def test_a_zip_of_imagej_rois(tmp_path):
    save(tmp_path / "a.tif", photo(0))
    with zipfile.ZipFile(tmp_path / "RoiSet.zip", "w") as archive:
        archive.writestr("0012-0034.roi", "Iout")
    assert "ImageJ ROIs" in faults(look(tmp_path))[0].message
