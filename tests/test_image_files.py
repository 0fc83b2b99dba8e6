"""Files written by Pillow, OpenCV and tifffile go through the command, and are read back by them."""

import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from helpers import psnr
from PIL import Image, ImageCms, ImageOps
from PIL.TiffImagePlugin import IFDRational

import jaxhaze
from jaxhaze.media.image import read_photo, read_size

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


@pytest.fixture
def through(lite, tmp_path, monkeypatch):
    """Dehazes a file in the working folder, and returns the result's path."""
    monkeypatch.chdir(tmp_path)

    def through(name, output="out/", **options):
        report = jaxhaze.dehaze_files(name, output, lite, **options)
        assert not report.failed
        return report.written[0]

    return through


def opened(path):
    with Image.open(path) as image:
        image.load()
        return image


@pytest.mark.parametrize(
    ("suffix", "mode", "kept"),
    [
        *((suffix, "RGB", "RGB") for suffix in ("jpg", "png", "tif", "webp", "bmp", "JPEG")),
        *((suffix, "L", "L") for suffix in ("jpg", "png", "tif", "bmp")),
        *((suffix, "RGBA", "RGBA") for suffix in ("png", "tif", "webp")),
        *((suffix, "LA", "LA") for suffix in ("png", "tif")),
        *((suffix, "P", "RGB") for suffix in ("png", "tif", "bmp")),
        *((suffix, "CMYK", "RGB") for suffix in ("jpg", "tif")),
        ("png", "1", "L"),
    ],
)
def test_formats_and_modes(through, lite, hazy, suffix, mode, kept):
    image = Image.fromarray(hazy).convert(mode)
    if "A" in mode:
        image.putalpha(Image.linear_gradient("L").resize(image.size).point(lambda x: max(x, 1)))
    image.save(name := f"a.{suffix}")
    source, result = opened(name), opened(through(name))
    assert (result.format, result.size) == (source.format, source.size)
    assert result.mode == kept
    expected = lite.dehaze(np.asarray(source.convert(kept)))
    assert psnr(np.asarray(result), expected) > (36 if source.format == "JPEG" else 44)
    if "A" in mode:
        assert result.getchannel("A").tobytes() == source.getchannel("A").tobytes()


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("channels", [[0], [0, 1, 2], [0, 1, 2, 0]])
def test_sixteen_bits_survive(through, lite, hazy, suffix, channels):
    deep = hazy[..., channels].astype(np.uint16) << 8 | np.random.default_rng(0).integers(
        0, 256, (*hazy.shape[:2], 1), np.uint16
    )
    order = [2, 1, 0, 3][: len(channels)] if len(channels) > 1 else [0]
    if suffix == "png":
        cv2.imwrite("a.png", deep[..., order])
        result = np.atleast_3d(cv2.imread(str(through("a.png")), cv2.IMREAD_UNCHANGED))[..., order]
    else:
        tifffile.imwrite("a.tif", deep.squeeze())
        result = np.atleast_3d(tifffile.imread(through("a.tif")))
    np.testing.assert_array_equal(result, lite.dehaze(deep), strict=True)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_results_are_upright(through, hazy, suffix, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(hazy[:48, :80]).save(name := f"a.{suffix}", exif=exif.tobytes())
    with open(name, "rb") as file:
        expected = np.asarray(ImageOps.exif_transpose(Image.open(file)))
    assert read_size(Path(name)) == expected.shape[:2]
    with Image.open(through(name, strength=0)) as result:
        assert result.getexif().get(0x0112, 1) == 1
        assert psnr(np.asarray(result), expected) > 38


@pytest.mark.parametrize("source", ["jpg", "png", "webp"])
@pytest.mark.parametrize("target", ["jpg", "png", "tif", "webp"])
def test_exif_and_profile_are_kept(through, hazy, source, target):
    exif = Image.Exif()
    exif.update({0x010F: "Acme", 0x8298: "Someone", 0x0132: "2019:01:01 01:01:01"})
    exif.get_ifd(0x8769).update({0x9003: "2020:01:02 03:04:05", 0x829A: IFDRational(1, 250), 0x8827: 200})
    exif.get_ifd(0x8825).update({1: "N", 2: (48.0, 8.0, 30.0)})
    Image.fromarray(hazy).save(f"a.{source}", exif=exif.tobytes(), icc_profile=PROFILE)
    with Image.open(through(f"a.{source}", f"b.{target}")) as result:
        kept = result.getexif()
        assert result.info["icc_profile"] == PROFILE
        assert (kept[0x010F], kept[0x8298], kept[0x0132]) == ("Acme", "Someone", "2019:01:01 01:01:01")
        shot = kept.get_ifd(0x8769)
        assert (shot[0x9003], float(shot[0x829A])) == ("2020:01:02 03:04:05", pytest.approx(0.004))
        assert target == "tif" or shot[0x8827] == 200  # OpenImageIO writes no ISO speed to TIFF
        assert kept.get_ifd(0x8825)[2] == (48, 8, 30)


def test_a_wrong_extension_loses_nothing(through, hazy):
    Image.fromarray(np.dstack([hazy, hazy[..., 0]])).save("a.jpg", "png")
    result = opened(through("a.jpg"))
    assert (result.format, result.mode) == ("PNG", "RGBA")


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "bmp"])
def test_one_pixel(through, suffix):
    Image.new("RGB", (1, 1), "grey").save(f"a.{suffix}")
    assert opened(through(f"a.{suffix}")).size == (1, 1)


def test_premultiplied_alpha_is_undone(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.full((4, 4, 4), (40, 20, 10, 51), np.uint8), extrasamples=["assocalpha"])
    assert read_photo(tmp_path / "a.tif").pixels[0, 0].tolist() == [200, 100, 50, 51]


def test_transparency_is_not_dropped_for_jpeg(refused, run, hazy):
    Image.fromarray(np.dstack([hazy, hazy[..., 0]])).save("cutout.png")
    assert "transparency" in refused("dehaze", "cutout.png", "-o", "b.jpg")
    Image.fromarray(hazy).convert("RGBA").save("opaque.png")
    assert run("dehaze", "opaque.png", "-o", "b.jpg")[0] == 0


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "bmp"])
def test_a_truncated_file_is_named(refused, hazy, suffix, tmp_path):
    Image.fromarray(hazy).save(path := tmp_path / f"cut.{suffix}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert f"{path.name} is damaged" in refused("dehaze", path.name, "-o", "b.png")
    assert list(tmp_path.iterdir()) == [path]


def test_stray_bytes_in_a_sound_jpeg_are_no_fault(tmp_path, hazy):
    Image.fromarray(hazy).save(path := tmp_path / "a.jpg")
    expected = read_photo(path).pixels
    path.write_bytes(path.read_bytes().replace(b"\xff\xdb", b"\0\0\xff\xdb", 1) + b"a motion photo's video")
    np.testing.assert_array_equal(read_photo(path).pixels, expected)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(jaxhaze.JaxhazeError, match="cut short"):
        read_photo(path)


@pytest.mark.parametrize("suffix", ["tif", "webp"])
def test_further_pages_are_not_silently_dropped(refused, hazy, suffix):
    Image.fromarray(hazy).save(f"a.{suffix}", save_all=True, append_images=[Image.fromarray(hazy[::-1])])
    assert "several frames" in refused("dehaze", f"a.{suffix}", "-o", "b.png")


@pytest.mark.parametrize("side", [23_000, 900_000])
def test_too_many_pixels_are_refused_from_the_header(refused, tmp_path, side):
    Image.new("RGB", (1, 1)).save(path := tmp_path / "huge.png")
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    assert "500 megapixels" in refused("dehaze", path, "-o", "b.png")
