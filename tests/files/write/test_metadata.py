"""Spacing, origin, time step, calibration and channels, from each reader to each writer."""

import csv
import gzip
import shutil
import zlib
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
import pillow_heif
import pytest
import rasterio
import tifffile
import zarr
from geotiffs import read_image, save

from msseg.errors import InputError
from msseg.files import ome_zarr
from msseg.files.formats import NIFTI, TIFF, ZARR
from msseg.files.read.bands import probe_bands
from msseg.files.reading import Reading, Scratch
from msseg.files.safety.staging import Drafts
from msseg.files.write.images import write_image
from msseg.image.bands import Band, ramp_to
from msseg.image.source import Metadata, Picture, Source
from msseg.image.units import Spacing, length_unit
from msseg.tiling.resources import Budget
from msseg.tiling.workers import Workers

pytestmark = pytest.mark.usefixtures("cli")  # for its fresh folder
STACKS = Reading(takes_stacks=True)
FORMATS = {"a.tif": TIFF, "a.ome.tif": TIFF, "a.zarr": ZARR, "a.nii.gz": NIFTI}
PLANE = np.arange(600, dtype=np.uint16).reshape(20, 30)
DAPI = Band("DAPI", scale=0.5, offset=-8, unit="e", colours=ramp_to((0, 0, 255)))
GFP = replace(DAPI, name="GFP <&>", colours=ramp_to((0, 255, 0)))


def written(name, pixels, **facts):
    source = Source.of(Picture(pixels), Metadata(measured=True, has_channels=True, **facts))
    write_image(Path(name), FORMATS[name], source, Workers())
    return read_image(name, STACKS)


def save_nifti(name, values, affine=None):
    nibabel.save(nibabel.Nifti1Image(values, np.eye(4) if affine is None else affine), name)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("leading", ["", "z", "tz"])
def test_each_format_keeps_size_and_place(name, leading):
    count = 2 + ("z" in leading)
    spacing = Spacing((20, 8, 8)[-count:], "um")
    origin = (3 * ("z" in leading), -40, 12.5)
    seconds = 2.5 if "t" in leading else None
    pixels = np.ones((3, 4, 5, 6, 2)[2 - len(leading) :], np.uint16)
    facts = {"spacing": spacing, "origin": origin, "frame_seconds": seconds}
    found = written(name, pixels, leading=leading, **facts).metadata
    assert (found.leading, found.spacing, found.frame_seconds) == (leading, spacing, seconds)
    assert found.origin == pytest.approx(origin)


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif", "a.zarr"])
def test_each_format_keeps_the_channels(name):
    found = written(name, np.dstack([PLANE, PLANE]), bands=(DAPI, GFP)).metadata.bands
    assert [replace(band, shown_range=None) for band in found] == [DAPI, GFP]


def test_other_programs_find_the_calibration():
    written("a.nii.gz", PLANE[..., None], bands=(DAPI,))
    np.testing.assert_array_equal(nibabel.load("a.nii.gz").get_fdata().T, PLANE * 0.5 - 8)
    written("a.tif", PLANE[..., None], bands=(DAPI,), spacing=Spacing((1, 1), "um"))
    with tifffile.TiffFile("a.tif") as file:
        assert [file.imagej_metadata[key] for key in ("cf", "c0", "c1")] == [0, -8, 0.5]


def test_a_store_shows_its_channels_within_their_own_range_or_that_of_their_values():
    bands = replace(DAPI, shown_range=(100, 200)), GFP
    found = written("a.zarr", np.dstack([PLANE, PLANE + 5.0]), bands=bands).metadata.bands
    assert [band.shown_range for band in found] == [(100, 200), (5, 604)]


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif", "a.zarr"])
def test_a_control_character_in_a_name_is_replaced(name):
    found = written(name, np.dstack([PLANE, PLANE]), bands=(Band("a\7b"), GFP))
    assert found.metadata.names(2) == ["a\ufffdb", GFP.name]


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif"])
@pytest.mark.parametrize("shape", [(3, 5, 1, 1), (3, 5, 1, 2), (3, 1, 1, 1), (3, 1, 5, 1)])
def test_a_volume_that_is_one_pixel_wide(name, shape):
    pixels = np.arange(np.prod(shape), dtype=np.uint8).reshape(shape)
    np.testing.assert_array_equal(written(name, pixels, leading="z").pixels(), pixels, strict=True)


@pytest.mark.parametrize("scale", [0.001, -2])
def test_tables_give_calibrated_values(scale, cli):
    save("scene.tif", PLANE)
    with rasterio.open("scene.tif", "r+") as file:
        file.scales, file.offsets = [scale], [7]
    np.save("labels.npy", np.ones(PLANE.shape, np.uint8))
    cli("measure labels.npy scene.tif -o t.csv")
    (row,) = csv.DictReader(Path("t.csv").read_text().splitlines())
    for name in "mean", "std", "min", "max", "sum":
        assert float(row[f"{name}_1"]) == pytest.approx(getattr(np, name)(PLANE * float(scale) + 7))


def metaseries(state):
    fields = [("state", "bool", state), ("x", "float", 0.65), ("y", "float", 0.65)]
    props = "".join(
        f'<prop id="spatial-calibration-{name}" type="{kind}" value="{value}"/>'
        for name, kind, value in [*fields, ("units", "string", "um")]
    )
    description = f"<MetaData><PlaneInfo>{props}</PlaneInfo></MetaData>"
    return {"description": description, "software": "MetaSeries"}


def private_tag(code, text):
    return {"extratags": [(code, "s", 0, text, True)]}


MICRO_MANAGER = {"resolution": (2e4, 2e4), "resolutionunit": "centimeter"}
MICRO_MANAGER["description"] = "ImageJ=1.53c\nunit=um\n"


@pytest.mark.parametrize(
    ("options", "microns"),
    [
        (metaseries("on"), 0.65),
        (metaseries("off"), None),
        (MICRO_MANAGER, 0.5),
        (private_tag(34682, "[Scan]\r\nPixelWidth=2e-005\r\nPixelHeight=2e-005\r\n"), 20),
        (private_tag(34682, "[Scan]\r\nPixelWidth=\r\n"), None),
        (private_tag(34118, "0\r\nAP_IMAGE_PIXEL_SIZE\r\nImage Pixel Size = 750 pm\r\n"), 7.5e-4),
        (private_tag(34118, "0\r\nAP_WIDTH\r\nWidth = 60.0 nm\r\n"), 0.002),
    ],
)
def test_the_pixel_sizes_of_makers_reach_the_outputs(options, microns, cli):
    tifffile.imwrite("in.tif", PLANE, metadata=None, **options)
    cli("segment in.tif --labels out.tif")
    for name in "in.tif", "out.tif":
        spacing = read_image(name, Reading()).metadata.spacing
        assert spacing == (microns and Spacing((microns, microns), "um"))


def test_spellings_of_units():
    for name in "microns", "Micrometers", "micrometre", "\\u00B5m", "μm":
        assert length_unit(name) == "um"
    assert [length_unit(name) for name in ("ms", "Mm", "pixels", "", None)] == [None] * 5


def test_a_gzipped_nifti_is_one_member():
    written("a.nii.gz", np.ones((3, 4, 5, 1), np.uint8), leading="t")
    data = Path("a.nii.gz").read_bytes()
    assert zlib.decompressobj(31).decompress(data) == gzip.decompress(data)


def test_nifti_colours_stay_colours(cli):
    voxels = np.zeros((9, 8, 7), [(colour, "u1") for colour in "RGB"])
    voxels["G"][:4] = 200
    save_nifti("in.nii", voxels)
    assert read_image("in.nii", STACKS).pixels()[0, 0, 0].tolist() == [0, 200, 0]
    cli("filter in.nii -o out.nii")
    np.testing.assert_array_equal(nibabel.load("out.nii").dataobj, voxels, strict=True)


@pytest.mark.parametrize(
    ("shape", "axes", "leading", "size"),
    [
        ((9, 8, 7), "xyt", "t", (7, 8, 9, 1)),
        ((9, 8, 7), "tyx", "t", (7, 8, 9, 1)),
        ((9, 8, 7, 4), "xyzc", "z", (7, 8, 9, 4)),
        ((9, 8, 1, 4), "xyc", "", (8, 9, 4)),
        ((9, 8, 7, 1, 4), "zyxc", "z", (7, 8, 9, 4)),
    ],
)
def test_the_user_names_the_axes_of_a_nifti(shape, axes, leading, size):
    save_nifti("in.nii", np.ones(shape, "f4"))
    source = read_image("in.nii", replace(STACKS, axes=axes))
    assert (source.metadata.leading, source.pixels().shape) == (leading, size)
    with pytest.raises(InputError, match="must name them in that order"):
        read_image("in.nii", replace(STACKS, axes="yxt"))


def test_a_nifti_mask_follows_the_axes_that_the_user_names(cli):
    save_nifti("in.nii", np.ones((9, 8, 3), "f4"))
    save_nifti("mask.nii", np.ones((9, 8, 3), "u1") * np.uint8([1, 0, 1]))
    cli("segment in.nii --axes xyt --mask mask.nii --labels l.npy")
    assert np.load("l.npy").max(axis=(1, 2)).tolist() == [1, 0, 1]


def test_a_nifti_mask_of_another_voxel_size(cli, refused):
    for name, step in ("in.nii", 2), ("fine.nii", 0.5), ("plain.nii", 1):
        save_nifti(name, np.ones((9, 8, 7), "u1"), np.diag([step, step, step, 1]))
    refused("segment in.nii --mask fine.nii --labels l.nii", "voxels measure 0.5,0.5,0.5")
    assert "voxels measure 1,1,1" in cli("segment in.nii --mask plain.nii --labels l.npy").err
    cli("segment in.nii --spacing 3um --labels l.nii")
    assert read_image("l.nii", STACKS).metadata.spacing == Spacing((3, 3, 3), "um")
    cli("measure l.nii in.nii --spacing 3um -o t.csv")


def test_a_nifti_mask_of_another_voxel_size_than_a_tiff(cli):
    written("a.tif", PLANE[..., None], spacing=Spacing((1, 1), "um"))
    written("a.nii.gz", PLANE[..., None], spacing=Spacing((2, 2), "um"))
    assert "voxels measure 2,2um" in cli("segment a.tif --mask a.nii.gz --labels l.npy").err


def test_a_deep_picture_keeps_its_colours_in_a_store(cli):
    tifffile.imwrite("in.tif", np.dstack([PLANE] * 3), photometric="rgb")
    cli("filter in.tif -o out.zarr")
    channels = zarr.open("out.zarr").attrs["omero"]["channels"]
    assert [channel["color"] for channel in channels] == ["FF0000", "00FF00", "0000FF"]


def save_store(shape, units, **attributes):
    axes = [{"name": name} | ({"unit": unit} if unit else {}) for name, unit in units.items()]
    scale = {"type": "scale", "scale": [0.5] * len(shape)}
    image = {"axes": axes, "datasets": [{"path": "0", "coordinateTransformations": [scale]}]}
    attributes["multiscales"] = [image]
    group = zarr.create_group("in.zarr", zarr_format=2, attributes=attributes)
    group.create_array("0", shape=shape, chunks=shape, dtype="u2")[:] = 1


@pytest.mark.parametrize(
    ("omero", "names"), [(None, [""]), ({"channels": [{"label": 488, "color": None}]}, ["488"])]
)
def test_a_store_that_says_little(omero, names):
    units = {"t": None, "z": None, "y": "micrometer", "x": "micrometer"}
    save_store((1, 3, 4, 5), units, omero=omero)
    metadata = read_image("in.zarr", STACKS).metadata
    assert (metadata.spacing, metadata.names(1)) == (Spacing((0.5, 0.5), "um"), names)
    assert read_image("in.zarr", replace(STACKS, axes="tyx")).metadata.leading == "t"


def test_a_picture_in_one_vast_chunk_is_unpacked_once(monkeypatch):
    monkeypatch.setattr(ome_zarr, "LARGEST_CHUNK", 100)
    save_store((20, 30), {"y": None, "x": None})
    with Drafts(overwrite=False) as stage:
        reading = Reading(scratch=Scratch(stage, "out.tif", Budget()))
        source = ome_zarr.probe_zarr(Path("in.zarr"), reading).read(by_windows=True)
        expected = read_image("in.zarr", Reading()).pixels()
        shutil.rmtree("in.zarr")
        np.testing.assert_array_equal(source.pixels(), expected)


def test_band_files_agree_on_the_size_of_a_pixel():
    tifffile.imwrite("plain.tif", PLANE)
    for name, dots, unit in ("a.tif", 2, "um"), ("b.tif", 0.002, "nm"), ("c.tif", 4, "um"):
        tifffile.imwrite(name, PLANE, imagej=True, resolution=(dots, dots), metadata={"unit": unit})
    scene = probe_bands(["plain.tif", "a.tif", "a.tif", "b.tif"], Reading()).read()
    assert (scene.bands, scene.metadata.spacing) == (4, Spacing((0.5, 0.5), "um"))
    with pytest.raises(InputError, match="pixels of different sizes"):
        probe_bands(["plain.tif", "a.tif", "c.tif"], Reading()).read()


def test_a_fourth_stain_is_data_and_a_veil_is_alpha():
    stains = np.random.default_rng(0).integers(90, 110, (40, 50, 4), np.uint8)
    tifffile.imwrite("in.tif", stains, photometric="rgb")
    assert read_image("in.tif", Reading()).bands == 4
    stains[..., 3] = np.linspace(0, 200, 50)
    tifffile.imwrite("in.tif", stains, photometric="rgb")
    assert read_image("in.tif", Reading()).bands == 3


def test_premultiplied_heic():
    stored = np.full((64, 64, 4), (100, 50, 25, 128), np.uint8)
    image = pillow_heif.from_bytes("RGBa", (64, 64), stored.tobytes())
    image.save("in.heic", quality=-1, chroma=444, matrix_coefficients=0)
    found = read_image("in.heic", Reading()).pixels()[0, 0]
    np.testing.assert_allclose(found, (199, 100, 50), atol=3)
