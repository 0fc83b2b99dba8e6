"""What a photo's file says beside its pixels passes through, or is named."""

import io
import shutil
import struct
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
import tifffile
from helpers import CASES, psnr
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from jaxhaze.media import exif

# How the pixels are stored, and where the pictures of an index lie.
STORAGE = ("Strip", "RowsPerStrip", "SampleFormat", "Predictor", "MPImageLength", "MPImageStart", "ByteOrder")
DESCRIPTIVE = ("ExifIFD", "GPS", "InteropIFD", "Canon", "XMP", "IPTC")


def differences(before, after):
    return {name for name in before if before[name] != after.get(name) and not any(word in name for word in STORAGE)}


def camera_exif(orientation=6):
    """As a Canon writes it: maker notes that point into the block, and a thumbnail at its end."""

    def table(entries, following=0):
        return (
            struct.pack("<H", len(entries))
            + b"".join(struct.pack("<HHII", *e) for e in entries)
            + struct.pack("<I", following)
        )

    Image.new("RGB", (16, 12), "red").save(thumbnail := io.BytesIO(), "jpeg")
    parts = {
        0: b"II*\0\x08\0\0\0",
        8: table([(271, 2, 6, 100), (274, 3, 1, orientation), (34665, 4, 1, 120)], following=300),
        100: b"Canon\0",
        120: table([(37500, 7, 60, 200), (40962, 3, 1, 80), (40963, 3, 1, 48)]),
        200: table([(7, 2, 14, 240), (9, 2, 6, 230)]),
        230: b"Owner\0",
        240: b"Firmware 1.10\0",
        300: table([(513, 4, 1, 400), (514, 4, 1, thumbnail.tell())]),
        400: thumbnail.getvalue(),
    }
    block = b""
    for place, part in parts.items():
        block = block.ljust(place, b"\0") + part
    return block


@pytest.fixture
def canon(hazy, tmp_path):
    Image.fromarray(hazy[:48, :80]).save(tmp_path / "canon.jpg", exif=b"Exif\0\0" + camera_exif())
    return tmp_path / "canon.jpg"


@pytest.mark.parametrize(
    "name",
    [
        "adobe-rgb-dcf.jpg",
        "exif.jpg",
        "keywords.jpg",
        "keywords.tif",
        "geotiff.tif",
        "motion-photo.jpg",
        "ultra-hdr.jpg",
    ],
)
def test_no_tag_is_lost_or_changed(through, exiftool, name):
    before, after = exiftool(CASES / name), exiftool(through(CASES / name))
    assert not differences(before, after) and "ExifTool:Warning" not in after


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif", "jxl", "heic"])
def test_maker_notes_survive_turning_upright_and_the_thumbnail_goes(through, exiftool, canon, suffix):
    assert exiftool(canon)["Canon:CanonFirmwareVersion"] == "Firmware 1.10"
    tags = exiftool(result := through(canon, f"b.{suffix}"))
    assert (tags["Canon:CanonFirmwareVersion"], tags["Canon:OwnerName"]) == ("Firmware 1.10", "Owner")
    assert (tags.get("IFD0:Orientation", 1), tags["ExifIFD:ExifImageWidth"], tags["ExifIFD:ExifImageHeight"]) == (
        1,
        48,
        80,
    )
    assert "IFD1:ThumbnailImage" not in tags and camera_exif()[-200:] not in result.read_bytes()


@pytest.mark.parametrize(("source", "target"), [("keywords.tif", "jpg"), ("keywords.jpg", "tif"), ("exif.jpg", "png")])
def test_metadata_crosses_between_formats(through, exiftool, source, target):
    before = {name: value for name, value in exiftool(CASES / source).items() if name.startswith(DESCRIPTIVE)}
    assert before and not differences(before, exiftool(through(CASES / source, f"b.{target}")))


def test_text_that_is_not_ascii_and_a_position_survive_in_tiff(through, exiftool):
    shutil.copy(CASES / "keywords.tif", "a.tif")
    before = exiftool(
        "a.tif", "-Artist=Åsa Müller", "-GPSLatitude=48.5", "-GPSLatitudeRef=N", "-ExposureCompensation=-1/3"
    )
    assert before["IFD0:Artist"] == "Åsa Müller" and not differences(before, exiftool(through("a.tif")))


@pytest.mark.parametrize(
    ("source", "target", "named"),
    [
        ("ultra-hdr.jpg", "png", "the gain map"),
        ("motion-photo.jpg", "webp", "the clip"),
        ("geotiff.tif", "png", "the map position; the extra bands"),
        ("keywords.tif", "png", "IPTC"),
        ("gain-map.avif", "avif", "left out the gain map."),
        ("exif.jpg", "bmp", "EXIF; XMP"),
        ("adobe-rgb-dcf.jpg", "bmp", "converted to sRGB"),
    ],
)
def test_what_a_format_cannot_hold_is_named_in_one_line(run, source, target, named):
    status, _, err = run("dehaze", CASES / source, "-o", f"b.{target}")
    assert status == 0 and len(err.splitlines()) == 1 and named in err


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_gain_map_stays_and_still_lies_over_its_picture(through, exiftool, orientation):
    shutil.copy(CASES / "ultra-hdr.jpg", "a.jpg")
    exiftool("a.jpg", f"-Orientation#={orientation}")
    with Image.open("a.jpg") as before, Image.open(through("a.jpg", strength=0)) as after:
        assert after.getexif()[274] == orientation and psnr(np.asarray(after), np.asarray(before)) > 40
    gain_map = Path("a.jpg").read_bytes()[-5489:]
    assert Path("out/a.jpg").read_bytes()[exiftool("out/a.jpg")["MPImage2:MPImageStart"] :] == gain_map


def test_a_motion_photo_keeps_its_clip(through):
    source = CASES / "motion-photo.jpg"
    assert through(source).read_bytes()[-5282:] == source.read_bytes()[-5282:]


def test_an_mpo_is_dehazed_and_its_other_view_is_named(through, lite, hazy):
    Image.fromarray(hazy).save("a.mpo", save_all=True, append_images=[Image.fromarray(hazy[::-1])], quality=95)
    # Pillow leaves the second picture's type undefined. This makes it the other eye's.
    content = Path("a.mpo").read_bytes()
    place = content.index(struct.pack("<I", 0x030000), content.index(b"MPF") + 50) + 16
    Path("a.mpo").write_bytes(content[:place] + struct.pack("<I", 0x020002) + content[place + 4 :])
    with Image.open(through("a.mpo", left_out="other views")) as result:
        assert result.format == "JPEG" and psnr(np.asarray(result), lite(hazy)) > 28


def test_a_maps_gaps_and_fourth_band_stay_as_they_are(through, lite, hazy):
    bands = np.dstack([hazy, hazy[::-1, :, 0]])
    bands[:60, :90] = 0
    tifffile.imwrite("a.tif", bands, photometric="rgb", extrasamples=[0], extratags=[(42113, "s", 0, "0", True)])
    with tifffile.TiffFile(through("a.tif")) as file:
        result, roles = file.asarray(), file.pages[0].extrasamples
    assert roles == (0,) and np.array_equal(result[..., 3], bands[..., 3]) and np.array_equal(result == 0, bands == 0)
    assert psnr(result[60:, :, :3], lite(hazy)[60:]) > 25


def test_a_float_maps_gaps_may_be_nan(through, hazy):
    values = (hazy / 255).astype("f4")
    values[:60, :90] = np.nan
    tifffile.imwrite("a.tif", values, photometric="rgb", extratags=[(42113, "s", 0, "nan", True)])
    assert np.array_equal(np.isnan(tifffile.imread(through("a.tif"))), np.isnan(values))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_stripping_leaves_only_the_look(through, exiftool, canon, suffix):
    edits = ("-GPSLatitude=48.5", "-XMP:Creator=Owner", "-IPTC:By-line=Owner", "-Comment=Owner")
    exiftool(canon, *edits, "-ColorSpace#=65535", "-InteropIndex#=R03", "-XMP-GPano:ProjectionType=equirectangular")
    source = canon if suffix == "jpg" else Path(f"a.{suffix}")
    if suffix != "jpg":
        through(canon, source, strength=0, left_out="COM")
    tags = exiftool(result := through(source, strip_metadata=True))
    kept = {name.split(":")[1] for name in tags if name.startswith(DESCRIPTIVE)}
    assert kept == {"ColorSpace", "InteropIndex", "ProjectionType"} and b"Owner" not in result.read_bytes()
    with Image.open(result) as image:
        assert ImageOps.exif_transpose(image).size == image.size == (48, 80)


def test_stripping_drops_a_clip_and_a_map_position(through, exiftool):
    assert b"ftyp" not in through(CASES / "motion-photo.jpg", strip_metadata=True).read_bytes()
    tags = exiftool(through(CASES / "geotiff.tif", strip_metadata=True))
    assert "IFD0:GDALNoData" in tags and not [name for name in tags if "Tie" in name or "GeoTiff" in name]


@given(st.integers(0, 420), st.binary(min_size=1, max_size=8), st.integers(0, 1100))
def test_damaged_exif_never_stops_a_photo(place, noise, length):
    block = camera_exif()
    block = (block[:place] + noise + block[place + len(noise) :])[:length]
    assert exif.updated(block, 1, (80, 48))[:8] == block[:8] and len(exif.without_orientation(block)) == len(block)
    assert exif.says_adobe_rgb(block) is False and isinstance(exif.orientation(block) or 1, int)
    assert exif.first_entries(block)[0] in "<>"


def test_a_signed_map_keeps_its_type_its_gaps_and_its_values_below_zero(through, lite, hazy):
    reflectance = hazy.astype("i2") * 40
    reflectance[:9, :9], reflectance[20, 20] = -9999, -5
    tifffile.imwrite("a.tif", reflectance, photometric="rgb", extratags=[(42113, "s", 0, "-9999", True)])
    np.testing.assert_array_equal(tifffile.imread(through("a.tif", "b.tif", strength=0)), reflectance, strict=True)
    result = tifffile.imread(through("a.tif"))
    assert np.array_equal(result == -9999, reflectance == -9999) and result[30:].std() > 1.5 * reflectance[30:].std()


def test_a_heic_motion_photos_clip_is_named_even_under_a_jpegs_name(through, hazy):
    packet = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description GCamera:MotionPhoto="1"/></x:xmpmeta>'
    pillow_heif.from_pillow(Image.fromarray(hazy[:64, :64])).save("a.jpg", xmp=packet)
    with Image.open(through("a.jpg", left_out="the clip")) as result:
        assert result.format == "JPEG" and b'MotionPhoto="0"' in result.info["xmp"]


def test_a_heics_iptc_is_kept_or_named(through, exiftool, hazy):
    iptc = dict(type="iptc", content_type="", data=b"\x1c\x02\x00\0\x02\0\x04\x1c\x02\x50\0\x05Owner")
    pillow_heif.encode("RGB", (64, 64), hazy[:64, :64].tobytes(), "a.heic", metadata=[iptc])
    assert exiftool(through("a.heic"))["IPTC:By-line"] == "Owner"
    through("a.heic", format="heic", left_out="IPTC")


def test_a_heics_other_pictures_are_named_but_not_its_tiles_thumbnail_or_alpha(through, hazy):
    file = pillow_heif.from_pillow(Image.fromarray(np.dstack([hazy, hazy[..., 0]])[:128, :128]))
    file.save("thumbnail.heic", thumbnails=[32])
    through("thumbnail.heic", "a.png")
    pillow_heif.from_pillow(Image.fromarray(hazy[:128, :128])).save("tiles.heic", tile_size=64)
    assert b"grid" in Path("tiles.heic").read_bytes()
    through("tiles.heic", "b.png")
    file.add_from_pillow(Image.fromarray(hazy[:64, :64]))
    file.save("two.heic")
    through("two.heic", "c.png", left_out="the file's other pictures")


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (b"urn:com:apple:photo:2020:aux:hdrgainmap", "the gain map"),
        (b"urn:mpeg:mpegB:cicp:systems:auxiliary:depth", "the depth map"),
        (b"urn:com:apple:photo:2019:aux:matte", "the mattes"),
    ],
)
def test_an_auxiliary_picture_is_named(through, hazy, kind, name):
    Image.fromarray(np.dstack([hazy, hazy[..., 0]])[:64, :64]).save("a.avif")
    alpha = b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha"
    Path("a.avif").write_bytes(Path("a.avif").read_bytes().replace(alpha, kind.ljust(len(alpha), b"\0")))
    through("a.avif", left_out=name)


# One box in each schema: 16×12 pixels, from (8, 6), in a picture of 80×48.
REGIONS = (
    "-XMP-mwg-rs:RegionInfo={AppliedToDimensions={W=80,H=48,Unit=pixel},"
    "RegionList=[{Area={X=0.2,Y=0.25,W=0.2,H=0.25,Unit=normalized},Type=Face}]}",
    "-XMP-MP:RegionInfoMP={Regions=[{Rectangle=0.1|, 0.125|, 0.2|, 0.25}]}",
    "-XMP-iptcExt:ImageRegion=[{RegionBoundary={RbShape=rectangle,RbUnit=pixel,RbX=8,RbY=6,RbW=16,RbH=12}}]",
    "-SubjectArea=16 12 16 12",
)


@pytest.mark.parametrize(
    ("suffix", "orientation", "style"),
    [*(("jpg", n, "none") for n in range(1, 9)), ("jpg", 6, "shorthand"), ("tif", 7, "shorthand"), ("png", 8, "none")],
)
def test_regions_turn_with_the_picture(through, exiftool, suffix, orientation, style):
    pixels = np.zeros((48, 80), np.uint8)
    pixels[6:18, 8:24] = 255
    Image.fromarray(pixels).save(name := f"a.{suffix}", **({"quality": 98} if suffix == "jpg" else {}))
    exiftool(name, "-api", f"compact={style}", f"-Orientation#={orientation}", *REGIONS)
    tags = exiftool(result := through(name, strength=0))
    with Image.open(result) as image:
        left, top, right, bottom = image.point(lambda level: level > 128).getbbox()
        size = np.array(image.size * 2)
    box = np.array([left, top, right - left, bottom - top])
    centred = np.array([(left + right) / 2, (top + bottom) / 2, *box[2:]])
    assert [tags[f"XMP-mwg-rs:RegionArea{key}"] for key in "XYWH"] == pytest.approx(centred / size)
    assert [tags[f"XMP-mwg-rs:RegionAppliedToDimensions{key}"] for key in "WH"] == list(size[:2])
    assert list(map(float, tags["XMP-MP:RegionRectangle"].split(","))) == pytest.approx(box / size)
    assert [tags[f"XMP-iptcExt:ImageRegionBoundary{key}"] for key in "XYWH"] == list(box)
    assert list(map(int, tags["ExifIFD:SubjectArea"].split())) == pytest.approx(centred, abs=1)


def test_regions_stay_with_a_picture_that_stays_as_stored(through, exiftool):
    shutil.copy(CASES / "ultra-hdr.jpg", "a.jpg")
    before = exiftool("a.jpg", "-Orientation#=6", *REGIONS)
    assert not differences(before, exiftool(through("a.jpg")))


@pytest.mark.parametrize(("orientation", "quarters"), [(3, 2), (6, -1), (8, 1)])
def test_bands_and_gaps_turn_with_the_picture(through, hazy, orientation, quarters):
    bands = np.dstack([hazy, hazy[::-1, :, 0]])[:48, :80]
    bands[:10, :20] = 0
    tags = [(42113, "s", 0, "0", True), (274, "H", 1, orientation, True)]
    tifffile.imwrite("a.tif", bands, photometric="rgb", extrasamples=[0], extratags=tags)
    np.testing.assert_array_equal(tifffile.imread(through("a.tif", strength=0)), np.rot90(bands, quarters))


def test_a_turned_map_stays_where_it_is_on_the_ground(through, exiftool):
    shutil.copy(CASES / "geotiff.tif", "a.tif")
    before = exiftool("a.tif", "-Orientation#=6")
    result = through("a.tif", strength=0)
    assert not differences(before, exiftool(result))
    np.testing.assert_array_equal(tifffile.imread(result), tifffile.imread("a.tif"))
