"""Files written by Pillow, OpenCV and tifffile go through the command, and are read back by them."""

import io
import struct
import sys
import zlib
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import OpenEXR
import pillow_heif
import pytest
import tifffile
from helpers import CASES, psnr
from PIL import Image, ImageCms, ImageOps
from PIL.TiffImagePlugin import IFDRational

import jaxhaze
from jaxhaze.media.image import read_photo, read_size

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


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
    assert psnr(np.asarray(result), expected) > (27 if suffix.lower() in ("jpg", "jpeg", "webp") else 44)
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


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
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
        assert psnr(np.asarray(result), expected) > 35


@pytest.mark.parametrize("source", ["jpg", "png", "webp", "avif"])
@pytest.mark.parametrize("target", ["jpg", "png", "tif", "webp", "avif"])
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
        assert shot[0x8827] == 200
        assert kept.get_ifd(0x8825)[2] == (48, 8, 30)


def test_a_grey_bmp_stays_grey_however_its_palette_is_written(through, hazy):
    Path("a.bmp").write_bytes(imagecodecs.bmp_encode(hazy[..., 0].copy()))
    np.testing.assert_array_equal(opened(through("a.bmp", strength=0)), hazy[..., 0], strict=True)


def test_a_wrong_extension_loses_nothing(through, hazy):
    Image.fromarray(np.dstack([hazy, hazy[..., 0]])).save("a.jpg", "png")
    result = opened(through("a.jpg"))
    assert (result.format, result.mode) == ("PNG", "RGBA")


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "bmp", "avif"])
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


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "bmp", "avif"])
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


def test_a_hole_in_the_middle_of_a_jpeg_is_noticed(refused, hazy):
    Image.fromarray(hazy).save("a.jpg", quality=95)
    content = Path("a.jpg").read_bytes()
    Path("a.jpg").write_bytes(content[:9000] + content[-3000:])
    assert "damaged" in refused("dehaze", "a.jpg", "-o", "b.jpg")


def test_a_sound_file_of_another_kind_is_not_called_damaged(refused, hazy):
    Image.fromarray(hazy).save("a.jpg", "gif")
    assert "not a picture in a known format" in refused("dehaze", "a.jpg", "-o", "b.jpg")


@pytest.mark.parametrize(("quality", "subsampling", "progressive"), [(60, 2, False), (85, 1, True), (98, 0, False)])
def test_a_jpeg_keeps_its_quality_and_chroma_unless_told(through, hazy, quality, subsampling, progressive):
    Image.fromarray(hazy).save("a.jpg", quality=quality, subsampling=subsampling, progressive=progressive)
    Image.fromarray(hazy).save("like.jpg", quality=40)
    source, kept, chosen = opened("a.jpg"), opened(through("a.jpg")), opened(through("a.jpg", "b.jpg", quality=40))
    assert (kept.quantization, kept.layer, "progressive" in kept.info) == (
        source.quantization,
        source.layer,
        progressive,
    )
    assert (chosen.quantization, chosen.layer) == (opened("like.jpg").quantization, source.layer)


@pytest.mark.parametrize("lossless", [False, True])
def test_a_webp_stays_lossy_or_lossless(through, hazy, lossless):
    Image.fromarray(hazy).save("a.webp", lossless=lossless)
    assert through("a.webp").read_bytes()[12:16] == (b"VP8L" if lossless else b"VP8 ")


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "zstd", "packbits", "lzma", "jpeg", "webp", "jpeg2000"])
@pytest.mark.parametrize("tile", [None, (64, 64)])
def test_tiffs_in_any_compression(through, lite, hazy, compression, tile):
    tifffile.imwrite(
        "a.tif", hazy, compression=compression, tile=tile, byteorder=">" if tile else "<", bigtiff=bool(tile)
    )
    result = through("a.tif")
    assert (
        psnr(
            cv2.imread(str(result))[..., ::-1] if compression not in ("zstd", "lzma") else tifffile.imread(result),
            lite(hazy),
        )
        > 28
    )
    with tifffile.TiffFile("a.tif") as before, tifffile.TiffFile(result) as after:
        assert after.pages[0].is_tiled == bool(tile)
        assert after.pages[0].compression == (8 if compression in ("webp", "jpeg2000") else before.pages[0].compression)


def test_planar_and_packed_tiffs(through, lite, hazy):
    tifffile.imwrite("planar.tif", np.moveaxis(hazy, -1, 0), photometric="rgb", planarconfig="separate")
    np.testing.assert_array_equal(opened(through("planar.tif")), lite(hazy))
    tifffile.imwrite("packed.tif", (hazy * (4095 / 255)).round().astype("u2"), bitspersample=12)
    assert psnr(tifffile.imread(through("packed.tif")) / 65535, lite(hazy) / 255) > 45


def test_a_phones_heic_becomes_a_jpeg_or_on_request_a_heic(through, lite):
    expected = lite(np.asarray(pillow_heif.open_heif(CASES / "phone.heic")))
    as_jpeg, as_heic = through(CASES / "phone.heic"), through(CASES / "phone.heic", format="heic")
    assert (as_jpeg.name, opened(as_jpeg).format, as_heic.name) == ("phone.jpg", "JPEG", "phone.heic")
    assert min(psnr(np.asarray(x), expected) for x in (opened(as_jpeg), pillow_heif.open_heif(as_heic))) > 30


def test_ten_bits_are_read_from_heic_and_kept_in_avif(through, lite, hazy):
    pillow_heif.encode("RGB;16", hazy.shape[1::-1], (hazy * np.uint16(257)).tobytes(), "a.heic", quality=90)
    Path("a.avif").write_bytes(
        imagecodecs.avif_encode((hazy * (1023 / 255)).astype("u2"), 90, bitspersample=10, speed=10)
    )
    deep = cv2.imread(str(through("a.heic", "b.png")), cv2.IMREAD_UNCHANGED)[..., ::-1]
    assert psnr(deep / 65535, lite(hazy) / 255) > 27
    through("a.heic", left_out="the bits past 8")
    assert psnr(imagecodecs.avif_decode(through("a.avif").read_bytes()) / 1023, lite(hazy) / 255) > 27


def test_jpeg_xl(through, lite, hazy):
    Path("a.jxl").write_bytes(imagecodecs.jpegxl_encode(hazy, lossless=True, effort=1))
    assert psnr(imagecodecs.jpegxl_decode(through("a.jxl").read_bytes()), lite(hazy)) > 30
    np.testing.assert_array_equal(
        imagecodecs.jpegxl_decode(through("a.jxl", "b.jxl", quality=100).read_bytes()), lite(hazy)
    )


def test_exr_keeps_its_other_channels_and_attributes(through, hazy):
    light, depth = ((hazy / 255) ** 2.2).astype("f2"), hazy[..., 0].astype("f4")
    OpenEXR.File({"owner": "me", "compression": OpenEXR.PIZ_COMPRESSION}, {"RGB": light, "Z": depth}).write("a.exr")
    result = OpenEXR.File(str(through("a.exr")))
    assert (result.header()["owner"], result.header()["compression"]) == ("me", OpenEXR.PIZ_COMPRESSION)
    np.testing.assert_array_equal(result.channels()["Z"].pixels, depth)
    assert (pixels := result.channels()["RGB"].pixels).dtype == np.float16 and pixels.min() < light.min() / 2
    through("a.exr", "b.jpg", left_out="the other channels")


@pytest.mark.parametrize("name", ["a.dng", "a.tif"])
def test_raw_develops_to_the_whole_picture_in_16_bits(through, name):
    Path(name).write_bytes((CASES / "raw.dng").read_bytes())
    result = tifffile.imread(path := through(name, left_out="maker notes"))
    assert (path.name, result.shape, result.dtype) == ("a.tif", (192, 288, 3), np.uint16) and result.std() > 3000


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("a.dng", "rawpy", "raw"), ("a.exr", "OpenEXR", "exr"), ("a.heic", "pillow_heif", "heic")],
)
def test_a_missing_extra_is_answered_with_its_install_command(refused, monkeypatch, name, module, extra):
    Path(name).write_bytes({"raw": b"II*\0", "exr": b"v/1\x01", "heic": b"\0\0\0\x18ftypheic"}[extra])
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, f"jaxhaze.media.formats.{extra}", raising=False)
    assert f'pip install ".[{extra}]"' in refused("dehaze", name, "-o", "b.tif")


def huge(suffix):
    """A small file whose header claims 23,000 × 23,000 pixels."""
    side, path, pixels = 23_000, Path(f"huge.{suffix}"), np.zeros((64, 64, 3), np.uint8)
    if suffix == "jxl":  # the size's fields: 18 bits of height, and a ratio of 1
        bits = 0b10 << 1 | (side - 1) << 3 | 1 << 21 | 1 << 24 | 1 << 25
        return path.write_bytes(b"\xff\x0a" + bits.to_bytes(4, "little") + bytes(64)) and path
    if suffix == "exr":
        OpenEXR.File({}, {"RGB": pixels.astype("f2")}).write(str(path))
        old, new = (struct.pack("<4i", 0, 0, x - 1, x - 1) for x in (64, side))
    elif suffix in ("heic", "avif"):
        (pillow_heif.from_pillow if suffix == "heic" else lambda x: x)(Image.fromarray(pixels)).save(path)
        old, new = (b"ispe" + struct.pack(">3I", 0, x, x) for x in (64, side))
    elif suffix == "jpg":
        Image.fromarray(pixels).save(path)
        old, new = (struct.pack(">BHHB", 8, x, x, 3) for x in (64, side))
    else:
        path.write_bytes((CASES / ("raw.dng" if suffix == "dng" else "keywords.tif")).read_bytes())
        with tifffile.TiffFile(path, mode="r+") as file:
            page = file.pages[0].pages[0] if suffix == "dng" else file.pages[0]
            for tag in ("ImageWidth", "ImageLength"):
                page.tags[tag].overwrite(side)
        return path
    return path.write_bytes(path.read_bytes().replace(old, new)) and path


@pytest.mark.parametrize("suffix", ["jpg", "tif", "heic", "avif", "jxl", "exr", "dng"])
def test_the_limit_holds_in_every_format(refused, suffix):
    assert "500 megapixels" in refused("dehaze", huge(suffix), "-o", "b.png")


def test_a_phones_200_megapixels_are_read(tmp_path):
    Image.new("L", (16320, 12240), 90).save(path := tmp_path / "a.jpg")
    assert read_size(path) == (12240, 16320)
    pixels = read_photo(path).pixels
    assert pixels.shape == (12240, 16320, 1) and pixels[-1, -1] == 90


def test_a_jpeg_far_past_the_limit_is_not_called_damaged(refused):
    old, new = (struct.pack(">BHHB", 8, side, side, 3) for side in (23_000, 65_000))
    path = huge("jpg")
    path.write_bytes(path.read_bytes().replace(old, new))
    assert "500 megapixels" in refused("dehaze", path, "-o", "b.png")


def test_a_tiff_with_the_old_kind_of_jpeg(through):
    result = tifffile.imread(through(CASES / "old-jpeg.tif", strength=0))
    with Image.open(io.BytesIO((CASES / "old-jpeg.tif").read_bytes()[16:])) as stream:  # a whole JPEG lies there
        assert psnr(result, np.asarray(stream)) > 30


@pytest.mark.parametrize(("bits", "chroma"), [(8, "420"), (10, "422"), (12, "444")])
def test_avif_needs_no_extra_and_keeps_its_coding(through, exiftool, hazy, monkeypatch, bits, chroma):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    for name in ("avif", "heif"):
        monkeypatch.delitem(sys.modules, f"jaxhaze.media.formats.{name}", raising=False)
    pixels = hazy[:48, :64].astype("u1" if bits == 8 else "u2") << (bits - 8)
    coding = dict(bitspersample=bits, pixelformat=f"yuv{chroma}", primaries=12, transfer=13 if bits == 8 else 18)
    Path("a.avif").write_bytes(imagecodecs.avif_encode(pixels, 90, speed=10, **coding))
    before, after = exiftool("a.avif"), exiftool(through("a.avif"))
    for tag in ("ImagePixelDepth", "ChromaFormat", "ColorPrimaries", "TransferCharacteristics"):
        assert after[f"QuickTime:{tag}"] == before[f"QuickTime:{tag}"]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_narrow_range_png_keeps_its_look(through, dtype):
    step, white = 256 ** (np.dtype(dtype).itemsize - 1), np.iinfo(dtype).max
    pixels = np.tile(np.array([16, 89, 235], dtype)[None, :, None] * step, (8, 1, 4))
    encoded, codes = imagecodecs.png_encode(pixels), b"cICP\x01\x0d\0\0"
    Path("a.png").write_bytes(encoded[:33] + struct.pack(">I8sI", 4, codes, zlib.crc32(codes)) + encoded[33:])
    path = through("a.png", strength=0)
    result = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    assert b"cICP\x01\x0d\0\x01" in path.read_bytes()
    assert result[0, :, 0].tolist() == [0, white // 3, white]
    np.testing.assert_array_equal(result[..., 3], pixels[..., 3])
