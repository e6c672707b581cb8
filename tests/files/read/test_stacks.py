"""Volumes and time series in files."""

import csv
from pathlib import Path

import imageio.v3 as iio
import nibabel
import numpy as np
import pyogrio
import pytest
import tifffile
import zarr
from geotiffs import save
from PIL import Image, ImageSequence
from scenes import RGB, texture

import msseg
from msseg.stages import blocks
from msseg.tiling import resources as budget

STEPS = 1.5, 0.25, 0.25
SERIES = np.uint16([texture(seed, (6, 30, 36), 2) * 40 for seed in range(3)])  # tzyxc
VOLUME = SERIES[0, ..., 0]


def rows_of(name):
    with Path(name).open() as file:
        return list(csv.DictReader(file))


def save_imagej(name, pixels, axes, **options):
    fields = {"axes": axes, "unit": "micron", "spacing": STEPS[0], "finterval": 2.5}
    tifffile.imwrite(name, pixels, imagej=True, resolution=(4, 4), metadata=fields, **options)


def save_ome(name, pixels, axes, **options):
    sizes = {f"PhysicalSize{axis}": step for axis, step in zip("ZYX", STEPS, strict=True)}
    fields = {"axes": axes, "TimeIncrement": 2.5, **sizes}
    tifffile.imwrite(name, pixels, ome=True, photometric="minisblack", metadata=fields, **options)


def save_nifti(name, pixels, _):
    image = nibabel.Nifti1Image(pixels.transpose(4, 3, 1, 0, 2), np.diag([*STEPS[::-1], 1]))
    image.header.set_xyzt_units("micron", "sec")
    nibabel.save(image, name)


def save_zarr(name, pixels, _):
    axes = [{"name": "t", "type": "time"}, {"name": "c", "type": "channel"}]
    axes += [{"name": axis, "type": "space", "unit": "micrometer"} for axis in "zyx"]
    scale = [{"type": "scale", "scale": [1, 1, *STEPS]}]
    image = {"axes": axes, "datasets": [{"path": "s0", "coordinateTransformations": scale}]}
    group = zarr.create_group(name, attributes={"ome": {"version": "0.5", "multiscales": [image]}})
    group.create_array("s0", data=pixels.swapaxes(1, 2), chunks=(1, 1, 4, 16, 16))


FORMS = {
    "imagej.tif": save_imagej,
    "packed.tif": lambda *given: save_imagej(*given, compression="zlib", byteorder=">"),
    "a.ome.tif": save_ome,
    "tiled.ome.tif": lambda *given: save_ome(*given, compression="lzw", tile=(16, 16)),
    "a.nii": save_nifti,
    "a.nii.gz": save_nifti,
    "a.ome.zarr": save_zarr,
}


@pytest.mark.parametrize("name", FORMS)
def test_axes_and_spacing_come_from_the_file_and_are_kept(name, cli):
    FORMS[name](name, np.moveaxis(SERIES, -1, 2), "TZCYX")
    image = msseg.read_image(name)
    assert (image.axes, image.spacing, image.unit) == ("tzyxc", STEPS, "um")
    np.testing.assert_array_equal(image.pixels, SERIES, strict=True)
    cli(f"filter {name} -o 'smooth/{{stem}}.{{ext}}' --hs 1um")
    cli(f"segment {name} --labels labels/{name} --hs 1um --tile 17 --table t.csv")
    options = {"axes": "tzyxc", "spacing": STEPS, "hs": 4}
    for folder, function in ("smooth", msseg.filter_image), ("labels", msseg.segment_image):
        result = msseg.read_image(f"{folder}/{name}")
        assert (result.axes[:4], result.spacing, result.unit) == ("tzyx", STEPS, "um")
        np.testing.assert_array_equal(result.pixels, function(SERIES, **options))
    volumes = [float(row["volume_um3"]) for row in rows_of("t.csv") if row["frame"] == "2"]
    assert sum(volumes) == pytest.approx(VOLUME.size * np.prod(STEPS))
    np.testing.assert_array_equal(msseg.read_image(name, page=8).pixels[..., 0].shape, (30, 36))


@pytest.mark.parametrize("output", ["b.tif", "b.ome.tif", "b.nii.gz", "b.zarr"])
def test_any_stack_format_takes_the_spacing(output, cli):
    np.save("a.npy", VOLUME.T)
    cli(f"segment a.npy --axes XYZ --spacing 1.5,0.25,0.25um --labels {output} -o b.npy")
    labels = msseg.read_image(output)
    assert (labels.axes, labels.spacing, labels.unit) == ("zyx", STEPS, "um")
    np.testing.assert_array_equal(
        labels.pixels, msseg.segment_image(VOLUME, axes="zyx", spacing=STEPS)
    )
    assert np.load("b.npy").shape == VOLUME.T.shape


def test_imagej_finds_the_scale_of_labels_and_overlays(cli):
    save_imagej("a.tif", np.moveaxis(SERIES, -1, 2), "TZCYX")
    cli("segment a.tif --labels l.tif --overlay o.tif")
    for name, axes in ("l.tif", "TZYX"), ("o.tif", "TZYXS"):
        with tifffile.TiffFile(name) as tiff:
            assert tiff.series[0].axes == axes
            assert tiff.pages[0].resolution == (4, 4)
            wanted = {"unit": "um", "spacing": 1.5, "finterval": 2.5, "slices": 6, "frames": 3}
            assert wanted.items() <= tiff.imagej_metadata.items()


def test_nifti_keeps_its_place_in_the_scanner(cli):
    affine = np.array([[0, -2, 0, 90], [2, 0, 0, -120], [0, 0, 3, 7], [0, 0, 0, 1.0]])
    image = nibabel.Nifti1Image(VOLUME.T.astype(np.int16), affine)
    image.header.set_slope_inter(0.5, -100)
    nibabel.save(image, "a.nii.gz")
    cli("segment a.nii.gz --labels l.nii -o p.nii.gz")
    for name in "l.nii", "p.nii.gz":
        np.testing.assert_array_equal(nibabel.load(name).affine, affine)
    assert nibabel.load("p.nii.gz").get_fdata().mean() == pytest.approx(VOLUME.mean() / 2 - 100)


@pytest.mark.parametrize("metadata", [None, {}])
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_plain_pages_need_axes(metadata, compression, cli, refused):
    tifffile.imwrite("a.tif", VOLUME, metadata=metadata, compression=compression)
    for words in "--axes", "--page":
        refused("segment a.tif --labels l.tif", words)
    refused("segment a.tif --labels l.tif --axes tzyx", "names 4 axes")
    np.testing.assert_array_equal(msseg.read_image("a.tif", axes="tyx").pixels, VOLUME)
    np.testing.assert_array_equal(
        msseg.read_image("a.tif", axes="cyx").pixels, np.moveaxis(VOLUME, 0, 2)
    )
    np.testing.assert_array_equal(msseg.read_image("a.tif", axes="xyz").pixels, VOLUME.T)


def test_colour_pages_stay_a_picture(cli):
    tifffile.imwrite("a.tif", np.stack([RGB, RGB[::-1]]), metadata=None)
    (facts,) = cli("filter a.tif --axes tyx -o b.tif --json").records
    assert (facts["axes"], facts["space"]) == ("tyxc", "luv")
    np.testing.assert_array_equal(msseg.read_image("b.tif").pixels, [RGB, RGB[::-1]])


@pytest.mark.parametrize("seed", range(4))
def test_blocks_equal_the_whole(seed, cli, monkeypatch):
    monkeypatch.setattr(blocks, "USUAL_DRIFT", 0)
    volume = np.uint16(texture(seed, (45, 70, 66), 1)[..., 0] * 40)
    volume[:20, :30] = 0
    tifffile.imwrite(
        "a.tif", volume, imagej=True, metadata={"axes": "ZYX", "spacing": 1 + seed / 2}
    )
    search = ["--hs 2 --search exact", "--hs 4 --search pooled", "--hs 3 --search pooled", "--hs 9"]
    for folder, tiling in ("whole", ""), ("tiled", f"--tile {29 + seed}"):
        options = f"a.tif --nodata 0 {search[seed]} {tiling}"
        cli(f"filter {options} -o {folder}/f.tif")
        outputs = f"--labels {folder}/l.tif --table {folder}/t.csv --overlay {folder}/o.png"
        cli(f"segment {options} {outputs} --min-size {10 + 30 * seed}")
    for name in "f.tif", "l.tif", "t.csv", "o.png":
        assert Path("whole", name).read_bytes() == Path("tiled", name).read_bytes()


def test_memory_decides_on_blocks(cli, monkeypatch):
    monkeypatch.setattr(budget, "PROCESS_BYTES", 0)
    np.save("a.npy", np.kron(np.uint8([[[0, 90], [200, 0]]] * 2), np.ones((60, 70, 70), np.uint8)))
    (facts,) = cli("segment a.npy --axes zyx --labels l.zarr --memory 60MB --hs 2 --json").records
    assert (facts["regions"], facts["tiles"] > 1) == (4, True)


@pytest.mark.parametrize("extension", ["gif", "webp", "png"])
@pytest.mark.parametrize("loop", [0, 3])
def test_an_animation_keeps_its_timing(extension, loop, cli):
    first, *others = (Image.fromarray(np.roll(RGB, 16 * n, axis=1)) for n in range(4))
    timing = {"duration": [40, 200, 70, 1000], "loop": loop, "lossless": True}
    first.save(f"a.{extension}", save_all=True, append_images=others, **timing)
    cli(f"filter a.{extension} -o b.{extension}")
    with Image.open(f"b.{extension}") as result:
        assert result.info["loop"] == loop
        for number, frame in enumerate(ImageSequence.Iterator(result)):
            np.testing.assert_array_equal(frame.convert("RGB"), np.roll(RGB, 16 * number, axis=1))
            assert frame.info["duration"] == timing["duration"][number]
    assert number == 3


def test_an_animation_keeps_its_transparency(cli):
    alphas = [np.uint8(np.roll(RGB[..., 0] > 100, 16 * n, axis=1) * 255) for n in range(3)]
    first, *others = (Image.fromarray(np.dstack([RGB, alpha])) for alpha in alphas)
    first.save("a.gif", save_all=True, append_images=others, disposal=2, duration=50)
    for name in "b.gif", "b.png", "b.webp", "b.tif":
        cli(f"filter a.gif -o {name}")
        np.testing.assert_array_equal(msseg.read_image(name).mask, np.array(alphas) > 0)


def test_a_flat_format_shows_a_montage_or_refuses(cli, refused):
    save_imagej("a.tif", VOLUME, "ZYX")
    cli("segment a.tif --overlay o.png -o p.jpg")
    assert iio.imread("o.png").shape == (2 * 32 - 2, 3 * 38 - 2, 3)
    refused("filter a.tif -o f.png", "cannot hold a stack")
    refused("segment a.tif --labels l.png", "cannot hold a stack")
    refused("segment a.tif --polygons p.gpkg", "--page")
    refused("segment a.tif --boundaries b.tif", "not volumes")
    refused("sweep a.tif -o s.png", "--page")


def test_frames_have_their_own_trees_and_polygons(cli):
    tifffile.imwrite("a.tif", np.stack([RGB, RGB[::-1]]), imagej=True, metadata={"axes": "TYXS"})
    (facts,) = cli("segment a.tif --regions 3 --polygons p.gpkg --boundaries b.tif --json").records
    assert facts["regions"] == 6
    assert pyogrio.raw.read("p.gpkg", columns=["frame"])[3][0].tolist() == [0, 0, 0, 1, 1, 1]
    assert tifffile.imread("b.tif").shape == (2, *RGB.shape[:2])


@pytest.mark.parametrize("shape", [(30, 36), (6, 30, 36)])
def test_a_mask_holds_along_the_axes_that_it_lacks(shape, cli):
    save_imagej("a.tif", SERIES[..., 0], "TZYX")
    mask = np.random.default_rng(0).random(shape) > 0.2
    tifffile.imwrite("m.tif", np.uint8(mask), metadata=None)
    cli("segment a.tif --mask m.tif --labels l.npy")
    np.testing.assert_array_equal(np.load("l.npy") > 0, np.broadcast_to(mask, SERIES.shape[:-1]))


def test_a_store_is_protected_like_a_file(cli, refused):
    Path("stacks").mkdir()
    save_zarr("stacks/a.zarr", np.moveaxis(SERIES, -1, 2)[:1, :, :1], None)
    assert msseg.read_image("stacks/a.zarr").axes == "zyx"
    cli("segment stacks --labels 'out/{stem}.zarr'")
    refused("segment stacks --labels 'out/{stem}.zarr'", "exists", 2)
    cli("filter stacks -o 'out/{stem}.zarr' -f")
    assert msseg.read_image("out/a.zarr").pixels.dtype == np.uint16
    refused("filter stacks/a.zarr -o stacks/a.zarr -f", "is an input", 2)
    refused("filter stacks/a.zarr -o stacks/a.zarr/b.tif", "lies inside", 2)
    refused("filter stacks/a.zarr/s0 --axes tczyx -o stacks/a.zarr -f", "lies inside", 2)
    Path("notes.zarr").mkdir()
    refused("filter stacks/a.zarr -o notes.zarr -f", "not a plain file", 2)


def test_only_true_sizes_resolve_a_unit(cli, refused):
    save("utm.tif", RGB)
    step = msseg.read_image("utm.tif").spacing[0]
    (facts,) = cli(f"segment utm.tif --hs {3 * step}m --table t.csv --json").records
    assert facts["hs"] == 3
    assert sum(float(row["area_m2"]) for row in rows_of("t.csv")) == RGB[..., 0].size * step**2
    save("degrees.tif", RGB, crs="EPSG:4326")
    save("mercator.tif", RGB, crs="EPSG:3857")
    iio.imwrite("print.png", RGB, dpi=(300, 300))
    tifffile.imwrite("print.tif", RGB, resolution=(118, 118), resolutionunit="CENTIMETER")
    for name in "degrees.tif", "mercator.tif", "print.png", "print.tif":
        refused(f"segment {name} --hs 30m --table u.csv", "--spacing")


@pytest.mark.parametrize("share", [0.3, 0.7])
@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "metadata": {"axes": "ZYX"}},
        {"imagej": True, "truncate": True},
        {"imagej": True, "compression": "zlib"},
        {"ome": True},
        {"metadata": None},
        {"metadata": None, "compression": "zlib", "bigtiff": True, "byteorder": ">"},
    ],
    ids=str,
)
def test_a_stack_that_is_cut_short_is_refused(options, share, refused):
    tifffile.imwrite("whole.tif", VOLUME, **options)
    data = Path("whole.tif").read_bytes()
    Path("cut.tif").write_bytes(data[: int(share * len(data))])
    refused("filter cut.tif -o out.tif", "cut short")


def test_the_spacing_of_a_file_carries_its_unit_in_python(cli):
    save_imagej("a.tif", VOLUME, "ZYX")
    image = msseg.read_image("a.tif")
    grid = {"axes": image.axes, "spacing": image.spacing}
    assert msseg.find_modes(image.pixels, hs="1um", **grid).hs == 4
    assert "volume_um3" in msseg.region_table(image.mask, image.pixels, **grid)
    assert "spacing 1.5, 0.25, 0.25 um" in cli("filter a.tif -o b.tif").err


def test_an_overlay_shows_a_signal_above_a_high_offset(cli):
    tifffile.imwrite("a.tif", VOLUME[0] + 33_000)
    cli("filter a.tif -o b.jpg")
    assert np.ptp(iio.imread("b.jpg")) > 150
