"""Reading people's labelled images as they lie. No torch here, and no user's file is ever changed.

`dataset.inspect_dataset` goes through the steps in order:

    layout.py     a folder's pairs: discovery/ lists and matches files, and formats/ has a reader for each layout
    reading/      one pass over every photo and its labels
    classes/      from what the labels hold to a class table
    checks/       whether pairs, splits and classes make sense
    splitting/    the validation split, where the user has none
    project/      the folder of `msnet label`: its format, and a reader that joins its masks to their images
"""

from msnet.data.dataset import Dataset, class_images, class_pixels, inspect_dataset, open_dataset
from msnet.data.options import DataOptions
from msnet.data.problems import Problem
from msnet.data.reading.predicted import read_prediction
from msnet.data.sample import Sample, block_digest, block_of, read_labels, read_pixels, with_accepted
from msnet.data.splitting.holdout import hold_out

__all__ = [
    "DataOptions",
    "Dataset",
    "Problem",
    "Sample",
    "block_digest",
    "block_of",
    "class_images",
    "class_pixels",
    "hold_out",
    "inspect_dataset",
    "open_dataset",
    "read_labels",
    "read_pixels",
    "read_prediction",
    "with_accepted",
]
