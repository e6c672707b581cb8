"""No run harms an input, or leaves old and new files mixed."""

import errno
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import rasterio.shutil
import tifffile
import zarr
from geotiffs import save
from scenes import RGB

from msseg.errors import OutputError
from msseg.files.safety.related import identity
from msseg.files.safety.staging import Drafts


def make(*names):
    for name in names:
        Path(name).write_text(f"old {name}")


def files():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def publish(*names, overwrite=True):
    with Drafts(overwrite) as stage:
        for name in names:
            stage.draft(name).write_text(f"new {name}")


def fail_to_replace(monkeypatch, should_fail):
    replace = Path.replace

    def failing(source, target):
        if should_fail(source, target):
            raise PermissionError(errno.EACCES, "Permission denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", failing)


@pytest.mark.parametrize("name", ["nope/../in.png", "here/in.png", "nope/../here/./in.png"])
def test_an_input_by_a_detour(name, refused):
    Path("here").symlink_to(".")
    refused(f"filter in.png -f -o {name}", "never overwritten", 2)


def test_an_existing_output_by_a_detour(refused):
    make("out.png")
    refused("filter in.png -o nope/../out.png", "--overwrite", 2)


def test_a_disk_without_inode_numbers(cli, monkeypatch):
    make("other.png")
    Path("link.png").symlink_to("in.png")
    stat = Path.stat

    def without_inode(path, **options):
        mode, _, *rest = stat(path, **options)
        return os.stat_result((mode, 0, *rest))

    monkeypatch.setattr(Path, "stat", without_inode)
    assert identity("in.png") == identity("link.png") == identity("nope/../IN.png")
    assert identity("in.png") != identity("other.png")


def test_two_outputs_that_are_one_file(refused):
    Path("link.png").symlink_to("out.png")
    refused("segment in.png -o out.png --labels link.png", "two outputs", 2)
    make("out.png")
    Path("hard.png").hardlink_to("out.png")
    refused("segment in.png -f -o out.png --labels hard.png", "two outputs", 2)


def test_a_loop_of_links(refused):
    Path("out.png").symlink_to("out.png")
    refused("filter in.png -f -o out.png", "not a plain file", 2)


@pytest.mark.parametrize("sidecar", ["in.pgw", "in.png.aux.xml", "in.png.msk"])
def test_the_sidecars_of_an_input_are_inputs(sidecar, refused):
    make(sidecar)
    Path("out.tif").symlink_to(sidecar)
    refused("filter in.png -f -o out.tif", "never overwritten", 2)


def test_an_input_is_not_removed_as_a_sidecar(refused):
    shutil.copy("in.png", "out.tif.msk")
    refused("filter in.png --mask out.tif.msk -f -o out.tif", "would be removed", 2)


def test_the_parts_of_a_vrt_with_any_name(refused):
    save("scene.tif", RGB)
    rasterio.shutil.copy("scene.tif", "mosaic.xml", driver="VRT")
    refused("filter mosaic.xml -f -o nope/../scene.tif", "never overwritten", 2)


def test_stale_sidecars_go_with_the_old_outputs(cli):
    make("a.tif", "a.tif.ovr", "a.tif.aux.xml", "a.tif.msk", "a.tif.msk.ovr", "a.TFW", "a.wld")
    make("a.png", "a.pgw", "a.pngw", "a.gpkg", "a.gpkg-wal", "a.gpkg-shm", "a.gpkg-journal")
    make("a.prj", "b.tif.ovr")
    publish("a.tif", "a.png", "a.gpkg")
    assert set(files()) == {"in.png", "a.tif", "a.png", "a.gpkg", "a.prj", "b.tif.ovr"}


def test_stale_sidecars_go_at_both_ends_of_a_link(cli):
    Path("store").mkdir()
    make("store/a.tif", "store/a.tif.ovr", "b.tif.ovr")
    Path("b.tif").symlink_to("store/a.tif")
    publish("b.tif")
    assert set(files()) == {"in.png", "store/a.tif", "b.tif"}
    assert Path("b.tif").is_symlink()


def test_world_files_of_other_images_stay(cli):
    make("in.tif", "in.wld", "in.pgw", "in.tfw", "new.pgw")
    publish("in.tif", "new.png")
    assert set(files()) == {"in.png", "in.tif", "in.wld", "in.pgw", "new.png", "new.pgw"}


def test_only_overwrite_removes_sidecars(cli):
    make("out.tif.ovr")
    assert "out.tif.ovr is older" in cli("filter in.png -o out.tif").err
    assert Path("out.tif.ovr").exists()


@pytest.mark.parametrize("has_hard_links", [True, False])
@pytest.mark.parametrize("locked", ["a.tif.ovr", "a.tif", "new.csv", "c.png"])
def test_all_outputs_or_none(locked, has_hard_links, cli, monkeypatch):
    def no_link(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    def is_locked(source, target):
        return source.name == locked and not source.parent.name.startswith("old-")

    make("a.tif", "a.tif.ovr", "a.tfw", "c.png")
    before = files()
    if not has_hard_links:
        monkeypatch.setattr(os, "link", no_link)
    fail_to_replace(monkeypatch, is_locked)
    with pytest.raises(OutputError, match=f"{locked}: permission denied"):
        publish("a.tif", "new.csv", "c.png")
    assert files() == before


def test_an_old_output_that_cannot_go_back_is_kept(cli, monkeypatch):
    make("a.tif")
    fail_to_replace(monkeypatch, lambda old, new: new.name == "b.tif" or "old-" in old.parent.name)
    with pytest.raises(OutputError, match="is kept as") as caught:
        publish("a.tif", "b.tif")
    assert Path(str(caught.value).partition("kept as ")[2]).read_text() == "old a.tif"


@pytest.mark.parametrize(("overwrite", "appear"), [(False, Path.touch), (True, Path.mkdir)])
def test_what_appears_during_a_run_stays(overwrite, appear, cli):
    def run():
        with Drafts(overwrite) as stage:
            stage.draft("a.csv").touch()
            stage.draft("b.csv").touch()
            appear(Path("b.csv"))

    with pytest.raises(OutputError, match=r"b\.csv"):
        run()
    assert sorted(map(str, Path().iterdir())) == ["b.csv", "in.png"]


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("other", ["labels/drawn", "A/1/0", "1"])
def test_a_store_with_more_than_our_image_stays(other, version, cli, refused):
    if version == 2:
        cli("filter in.png -o a.zarr")
    zarr.open_group("a.zarr", zarr_format=version).create_array(other, shape=(4, 4), dtype="u1")
    refused("filter in.png -o a.zarr -f", f"would delete its {other.split('/')[0]}", 2)
    cli("filter in.png -o a.zarr --skip-existing")


@pytest.mark.parametrize("version", [2, 3])
def test_a_plain_array_is_replaced_unless_it_holds_notes(version, cli, refused):
    zarr.create_array("a.zarr", data=RGB, zarr_format=version)
    make("a.zarr/notes.txt")
    refused("filter in.png -o a.zarr -f", "notes.txt", 2)
    Path("a.zarr/notes.txt").unlink()
    cli("filter in.png -o a.zarr -f")


def test_a_geopackage_is_drafted_with_the_edits_of_an_open_program(cli):
    with closing(sqlite3.connect("a.gpkg", isolation_level=None)) as gis:
        gis.executescript("PRAGMA journal_mode=WAL; CREATE TABLE roads AS SELECT 7")
        with Drafts(True) as stage, closing(sqlite3.connect(stage.draft("a.gpkg"))) as draft:
            assert draft.execute("SELECT * FROM roads").fetchall() == [(7,)]


def test_a_geopackage_that_is_edited_during_a_run_stays(cli):
    def edit(statement):
        with closing(sqlite3.connect("a.gpkg", isolation_level=None)) as gis:
            gis.execute(statement)

    def run():
        with Drafts(True) as stage:
            stage.draft("a.gpkg")
            edit("INSERT INTO roads VALUES (8)")

    edit("CREATE TABLE roads AS SELECT 7")
    os.utime("a.gpkg", (0, 0))
    with pytest.raises(OutputError, match="changed while we worked"):
        run()


@pytest.fixture
def ome_set(cli):
    """One image whose two channels lie in a file each."""
    link = '<TiffData FirstC="{0}" IFD="0"><UUID FileName="c{0}.ome.tif">{0}</UUID></TiffData>'
    Path("set").mkdir()
    for channel in 0, 1:
        description = (
            f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="{channel}">'
            '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint16" '
            'SizeC="2" SizeT="1" SizeZ="1" SizeX="20" SizeY="20">'
            f"{link.format(0)}{link.format(1)}</Pixels></Image></OME>"
        )
        pixels = np.full((20, 20), channel + 1, np.uint16)
        tifffile.imwrite(f"set/c{channel}.ome.tif", pixels, description=description, metadata=None)


def test_the_other_files_of_an_ome_tiff_are_inputs(ome_set, refused):
    refused("filter set/c0.ome.tif -o set/c1.ome.tif -f", "is an input", 2)


@pytest.mark.parametrize("inputs", ["set", "set/c1.ome.tif set/c0.ome.tif"])
def test_an_ome_set_is_read_once(inputs, ome_set, cli):
    assert "1 file as part of another" in cli(f"segment {inputs} --table t.csv").err
    table = np.genfromtxt("t.csv", delimiter=",", names=True)
    assert (table["mean_1"], table["mean_2"]) == (1, 2)


def test_the_missing_file_of_an_ome_set_is_named(ome_set, refused):
    Path("set/c0.ome.tif").unlink()
    refused("segment set/c1.ome.tif --table t.csv", "c0.ome.tif, which is missing")
