"""Read the everyday formats, their animations, and HEIC, the usual format of phones.

Pillow does the decoding, except where it would lose bits.
"""

import contextlib
import functools
import io
import struct
import threading
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
from PIL import AvifImagePlugin, ExifTags, Image, PngImagePlugin

from msseg.arrays import Array, rounded
from msseg.errors import load_extra
from msseg.features.profiles import profile_with
from msseg.files.magic import decode_whole_jpeg, decoding, require_whole_jpeg, require_whole_png
from msseg.files.read.colour import rgb_profile, to_grey_or_rgb
from msseg.files.reading import Header, Probe, Reading, with_given_axes
from msseg.image.source import INCH, Animation, Metadata, Picture, Source

FORMATS = ("JPEG", "PNG", "GIF", "BMP", "PPM", "WEBP", "AVIF")
ANIMATED = ("GIF", "PNG", "WEBP")
FRAME_AXES = ("tyx", "tyxc", "zyx", "zyxc")  # with which each frame is one plane

LARGEST_CHUNK = 2**26  # bytes of a PNG's profile or text; a printer's profile has a few million
KEPT_FRAMES = 8  # Threads ask slightly out of order, and going back means decoding from the start.
# The red, green and blue (x, y) of the wide gamuts that a file may name by number: ITU-T H.273.
PRIMARIES = {
    9: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),
    12: ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),
}


def probe_pillow(
    file: BinaryIO,
    reading: Reading,
    files: contextlib.ExitStack,
    formats: tuple[str, ...] = FORMATS,
) -> Probe:
    Image.MAX_IMAGE_PIXELS = None  # Pillow's limit is below today's cameras; `Probe` has ours.
    PngImagePlugin.MAX_TEXT_CHUNK = LARGEST_CHUNK
    AvifImagePlugin.DEFAULT_MAX_THREADS = reading.threads
    image = files.enter_context(Image.open(file, formats=formats))
    count = getattr(image, "n_frames", 1)
    is_animated = count > 1 and image.format in ANIMATED
    # A phone's further MPO frames are previews and depth maps.
    has_pages = count > 1 and not (image.format == "MPO" and reading.page is None)
    # An animation counts as one frame, since it is decoded a few frames at a time.
    header = Header((image.height, image.width), len(image.getbands()), np.dtype("u1"), False)

    if is_animated and reading.wants_page and reading.axes in (None, "yx", "yxc", *FRAME_AXES):
        frame = reading.page_index(count)
        stack = (("z" if "z" in (reading.axes or "") else "t", count),)
        return Probe(header, lambda _: _read_page(image, file, frame, reading, stack))
    if is_animated:
        # An APNG may begin with a still picture for viewers that cannot animate.
        frames = range(1 if image.info.get("default_image") else 0, count)
        probe = Probe(header, lambda _: _read_animation(image, file, frames, reading))
        return with_given_axes(probe, reading, len(frames))
    page = reading.picture_index(count if has_pages else 1)
    probe = Probe(header, lambda _: _read_page(image, file, page, reading))
    return with_given_axes(probe, reading)


def _read_page(
    image: Any, file: BinaryIO, page: int, reading: Reading, stack: tuple[tuple[str, int], ...] = ()
) -> Source:
    """`stack` is as in `Metadata`."""
    image.seek(page)
    is_indexed = image.mode == "P"
    is_drawing = is_indexed and reading.may_be_drawing and not _holds_class_codes(image)
    picture = _decode_photograph(image, file) if page == 0 else None
    if picture is None:
        is_raw = is_indexed and reading.values_only and not is_drawing
        picture = Picture.split(np.asarray(image), False) if is_raw else _decode(image, file, page)
        if page == 0:
            _require_whole(image, file)
    profile = _profile(image, reading)
    picture = replace(picture, pixels=to_grey_or_rgb(picture.pixels, profile))
    across, down = (float(dots) for dots in image.info.get("dpi", (0, 0)))
    metadata = Metadata(
        stack=stack,
        resolution=(across, down, INCH) if 1 < min(across, down) < 1e9 else None,
        profile=rgb_profile(profile, picture.pixels.shape[2]),
    )
    metadata = reading.amend(metadata)
    if is_indexed and reading.nodata is None and metadata.nodata is not None:
        picture = replace(picture, mask=np.asarray(image) != metadata.nodata)
        metadata = replace(metadata, nodata=None)
    return Source.of(picture, metadata, reading.orientation(_orientation(image)))


def _profile(image: Any, reading: Reading) -> bytes | None:
    return None if reading.values_only else image.info.get("icc_profile")


def _holds_class_codes(image: Any) -> bool:
    """Such a map is mostly 0, shown as black. A drawing's numbers only point to its colours."""
    is_mostly_black_zero = np.argmax(image.histogram()) == 0 and not any(image.getpalette()[:3])
    return bool(is_mostly_black_zero and not image.has_transparency_data)


def _orientation(image: Any) -> int:
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, OSError, struct.error):  # Viewers ignore bad EXIF data too.
        return 1
    return orientation if isinstance(orientation, int) else 1


def _require_whole(image: Any, file: BinaryIO) -> None:
    if image.format in ("JPEG", "MPO"):
        file.seek(0)
        require_whole_jpeg(file.read())
    elif image.format == "PNG":
        # Pillow leaves missing rows at 0, so only such an image needs a second look.
        end = np.asarray(image.crop((0, max(image.height - 2, 0), image.width, image.height)))
        if image.info.get("interlace") or not end[-1].any():
            file.seek(0)
            require_whole_png(file.read())


def _decode_photograph(image: Any, file: BinaryIO) -> Picture | None:
    """An ordinary JPEG file is decoded and checked in one pass, where Pillow would take two."""
    if image.format not in ("JPEG", "MPO") or image.mode != "RGB":
        return None
    file.seek(0)
    pixels = decode_whole_jpeg(file.read(), "RGB")
    return None if pixels is None else Picture(pixels)


def _decode(image: Any, file: BinaryIO, page: int) -> Picture:
    tile = image.tile[0] if image.tile else None
    if tile and tile.codec_name == "ppm" and tile.args[-1] > 255:
        return Picture(_deep_ppm(file, tile.offset, image))
    # Pillow cuts 16-bit colour to 8 bits, and misses the transparent level of 2 and 4-bit grey.
    is_png = image.format == "PNG"
    if is_png and tile and any(depth in tile.args for depth in (";16", "L;2", "L;4")):
        import imagecodecs

        image.load()  # which finds a truncated file, and EXIF data that follow the pixels
        file.seek(0)
        data = file.read()
        samples = imagecodecs.apng_decode(data, page) if page else imagecodecs.png_decode(data)
        return Picture.split(samples, np.atleast_3d(samples).shape[2] in (2, 4))

    if image.format == "AVIF" and (deep := _deep_avif(file, page)):
        return deep

    image.load()
    if image.mode in ("I", "F", "CMYK"):
        samples = np.asarray(image)
        return Picture.split(samples.astype(np.uint16) if image.mode == "I" else samples, False)
    palette = np.reshape(image.getpalette() or [0, 0, 1], (-1, 3))
    is_grey = image.mode in ("1", "L", "LA") or (palette == palette[:, :1]).all()
    mode = _mode(is_grey, image.has_transparency_data)
    samples = np.asarray(image if image.mode == mode else image.convert(mode))
    return Picture.split(samples, image.has_transparency_data)


def _mode(is_grey: bool, has_alpha: bool) -> str:
    colours = "L" if is_grey else "RGB"
    return colours + "A" if has_alpha else colours


def _deep_ppm(file: BinaryIO, offset: int, image: Any) -> Array:
    shape = image.height, image.width, len(image.getbands())
    file.seek(offset)
    return np.frombuffer(file.read(), ">u2", np.prod(shape)).astype(np.uint16).reshape(shape)


def _deep_avif(file: BinaryIO, page: int) -> Picture | None:
    """10 or 12 bits, stretched to 16. None for 8, which Pillow keeps whole."""
    file.seek(0)
    data = file.read()
    flags = data[data.index(b"av1C") + 6]
    if not flags & 0x40:
        return None
    import imagecodecs

    white = 4095 if flags & 0x20 else 1023
    samples = rounded(
        imagecodecs.avif_decode(data, page) * np.float32(65535 / white), np.dtype("u2")
    )
    return Picture.split(samples, np.atleast_3d(samples).shape[2] in (2, 4))


def _read_animation(opened: Any, file: BinaryIO, numbers: range, reading: Reading) -> Source:
    """A time series of the frames with these `numbers`. The first image's metadata hold for all."""
    first = _read_page(opened, file, 0, reading)
    profile = _profile(opened, reading)
    file.seek(0)
    data = file.read()
    image: Any = Image.open(io.BytesIO(data))  # Frames are asked for after the file is closed.
    loop = image.info.get("loop")
    if image.format == "GIF":  # It counts the repeats, not the plays, and plays once by default.
        loop = 1 if loop is None else loop and loop + 1
    lock = threading.Lock()

    def durations() -> list[float]:
        found = []
        for number in numbers:
            image.seek(number)
            image.load()
            found.append(float(image.info.get("duration", 0)))
        return found

    @functools.lru_cache(KEPT_FRAMES)
    def frame(number: int) -> Picture:
        with decoding():
            image.seek(number)
            return _decode_frame(first.corner(), profile, image, io.BytesIO(data), number)

    def window(times: slice, *box: slice) -> Picture:
        with lock:
            frames = [frame(number) for number in numbers[times]]
        return Picture.stacked([each.map(lambda array: array[box]) for each in frames])

    animation = Animation(tuple(durations()), plays=int(loop or 0))
    metadata = replace(first.metadata, leading="t", animation=animation)
    return Source((len(numbers), image.height, image.width), window, metadata)


def _decode_frame(
    first: Picture, profile: bytes | None, image: Any, file: BinaryIO, page: int
) -> Picture:
    """With the bands and the transparency of the `first`, unless later palettes may add colour."""
    if first.pixels.dtype == np.uint8:
        is_grey = first.pixels.shape[2] == 1 and image.format == "PNG"
        mode = _mode(is_grey, first.alpha is not None)
        picture = Picture.split(np.asarray(image.convert(mode)), first.alpha is not None)
    else:
        import imagecodecs

        samples = imagecodecs.apng_decode(file.read(), page)
        picture = Picture.split(samples, first.alpha is not None)
    return replace(picture, pixels=to_grey_or_rgb(picture.pixels, profile))


def probe_heic(file: BinaryIO, reading: Reading) -> Probe:
    pillow_heif = load_extra("pillow_heif", "heic", "reading HEIC")
    images = pillow_heif.open_heif(file, convert_hdr_to_8bit=False)
    # A phone's further images are bursts and depth maps.
    page = reading.picture_index(len(images)) if reading.page else None
    image = images[images.primary_index if page is None else page]
    dtype = np.dtype("u2" if "16" in image.mode else "u1")
    header = Header(image.size[::-1], 3, dtype, has_windows=False)
    return with_given_axes(Probe(header, lambda _: _read_heic(image, reading)), reading)


def _read_heic(image: Any, reading: Reading) -> Source:
    picture = Picture.split(np.asarray(image), image.has_alpha)  # which the library turns upright
    if image.premultiplied_alpha:
        picture = picture.unpremultiplied()
    named = image.info.get("nclx_profile", {}).get("color_primaries")
    profile = image.info.get("icc_profile")
    if not profile and named in PRIMARIES:
        profile = profile_with(PRIMARIES[named], gamma=2.2)
    metadata = Metadata(profile=rgb_profile(profile, picture.pixels.shape[2]))
    return Source.of(replace(picture, pixels=picture.pixels.copy()), reading.amend(metadata))
