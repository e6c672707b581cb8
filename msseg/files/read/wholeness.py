"""Find pixel data that end early inside a sound file. Decoders fill in the rest without a word."""

from msseg.errors import InputError

CUT_SHORT = "the file is cut short: some of its pixels are missing"
# libjpeg's words for lost data. Its other warnings are of harmless oddities.
JPEG_LOSSES = ("premature end", "bad huffman code", "instead of rst")


def require_whole_jpeg(data: bytes) -> None:
    import simplejpeg

    try:
        # The smallest grey version is the quickest, and still takes all the data.
        simplejpeg.decode_jpeg(data, "GRAY", min_height=1, min_width=1, strict=True)
    except ValueError as error:
        if any(words in str(error).lower() for words in JPEG_LOSSES):
            raise InputError(CUT_SHORT) from error


def require_whole_png(data: bytes) -> None:
    import imagecodecs

    try:
        imagecodecs.png_decode(data)
    except imagecodecs.PngError as error:
        if "not enough image data" in str(error).lower():
            raise InputError(CUT_SHORT) from error
