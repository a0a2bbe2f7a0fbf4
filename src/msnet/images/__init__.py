"""Reading and writing image files. No torch here, and no opinion on what a mask's values mean."""

from msnet.images.reading import ImageFile, ImageLike, as_picture, image_info, read_image, read_mask
from msnet.images.types import IMAGE_SUFFIXES, MAX_PIXELS, ImageInfo, Picture, RawMask, Window, windows
from msnet.images.writing import TIFF_SUFFIXES, Put, mask_dtype, write_mask, writing

__all__ = [
    "IMAGE_SUFFIXES",
    "MAX_PIXELS",
    "TIFF_SUFFIXES",
    "ImageFile",
    "ImageInfo",
    "ImageLike",
    "Picture",
    "Put",
    "RawMask",
    "Window",
    "as_picture",
    "image_info",
    "mask_dtype",
    "read_image",
    "read_mask",
    "windows",
    "write_mask",
    "writing",
]
