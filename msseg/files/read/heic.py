"""Read HEIC, the usual format of phones."""

from dataclasses import replace
from typing import BinaryIO

import numpy as np

from msseg.errors import load_extra
from msseg.features.profiles import profile_with
from msseg.files.read.colour import rgb_profile
from msseg.files.reading import Reading
from msseg.image.source import Metadata, Picture, Source

# The red, green and blue (x, y) of the wide gamuts that a file may name by number: ITU-T H.273.
PRIMARIES = {
    9: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),
    12: ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),
}


def read_heic(file: BinaryIO, reading: Reading) -> Source:
    pillow_heif = load_extra("pillow_heif", "heic", "reading HEIC")
    images = pillow_heif.open_heif(file, convert_hdr_to_8bit=False)
    # A phone's further images are bursts and depth maps.
    image = images[reading.page_index(len(images)) if reading.page else images.primary_index]
    width, height = image.size
    reading.admit((height, width, 3), np.dtype("u2" if "16" in image.mode else "u1"), False)
    picture = Picture.split(np.asarray(image), image.has_alpha)  # which the library turns upright
    if image.premultiplied_alpha:
        picture = picture.unpremultiplied()
    named = image.info.get("nclx_profile", {}).get("color_primaries")
    profile = image.info.get("icc_profile")
    if not profile and named in PRIMARIES:
        profile = profile_with(PRIMARIES[named], gamma=2.2)
    metadata = Metadata(profile=rgb_profile(profile, picture.pixels.shape[2]))
    return Source.of(replace(picture, pixels=picture.pixels.copy()), reading.amend(metadata))
