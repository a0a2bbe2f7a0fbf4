"""Reading and writing image files. No torch here, and no opinion on what a mask's values mean."""

from msnet.images.channels import channel_files, possible_channels
from msnet.images.encoders import Put, mask_dtype, write_mask, writing
from msnet.images.georeference import sidecars
from msnet.images.image_file import ImageFile, ImageLike, as_picture, image_info, read_image, read_mask
from msnet.images.types import (
    IMAGE_SUFFIXES,
    MAX_PIXELS,
    TIFF_SUFFIXES,
    ImageInfo,
    Picture,
    RawMask,
    Transform,
    Window,
    windows,
)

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
    "Transform",
    "Window",
    "as_picture",
    "channel_files",
    "image_info",
    "mask_dtype",
    "possible_channels",
    "read_image",
    "read_mask",
    "sidecars",
    "windows",
    "write_mask",
    "writing",
]
