import itertools
import shutil
import sys
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from helpers import CASES, psnr
from PIL import Image

import jaxhaze
from jaxhaze.media.video_options import ENCODERS

# Milliseconds, at an uneven rate as phones record.
TIMES = [0, 40, 80, 150, 190, 200, 300, 340, 500, 900, 1300, 1340]


def write_clip(path, frame, rotation=0, layout="yuv420p", colours=None, sound="aac", options=None):
    with av.open(str(path), "w", options=options) as file:
        video = file.add_stream("libx264", 25, {"crf": "8"})
        video.codec_context.height, video.codec_context.width = frame.shape[:2]
        video.codec_context.pix_fmt, video.time_base = layout, Fraction(1, 1000)
        video.codec_context.time_base = video.time_base
        if rotation:
            video.set_display_rotation(rotation)
        if colours:
            video.codec_context.colorspace, video.codec_context.color_range = colours
        audio = file.add_stream(sound, 8000, layout="mono")
        for time in TIMES:
            picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")
            if colours:
                picture = picture.reformat(format=layout, dst_colorspace=colours[0], dst_color_range=colours[1])
            picture.pts, picture.time_base = time, video.time_base
            file.mux(video.encode(picture))
        tone = av.AudioFrame.from_ndarray(np.sin(np.arange(4000, dtype=np.float32) / 3)[None] / 2, "fltp", "mono")
        tone.sample_rate, tone.pts = 8000, 0
        file.mux([*audio.encode(tone), *audio.encode(), *video.encode()])
    return path


def read_clip(path):
    with av.open(str(path)) as file:
        frames = list(file.decode(video=0))
    with av.open(str(path)) as file:
        return frames, [bytes(packet) for packet in file.demux(audio=0) if packet.size]


@pytest.mark.parametrize(
    ("suffix", "size", "options"),
    [
        ("mp4", (160, 240), dict(rotation=-90)),
        ("MOV", (160, 240), dict(colours=(1, 1))),
        ("mp4", (160, 240), dict(colours=(1, 2))),
        ("mkv", (160, 240), dict(layout="yuv420p10le", colours=(9, 1))),
        ("mkv", (161, 241), dict(layout="yuv444p")),
    ],
    ids=["rotated", "BT.709", "full range", "10 bits", "odd size"],
)
def test_sound_timing_rotation_and_colours_are_kept(lite, hazy, tmp_path, suffix, size, options):
    source = write_clip(tmp_path / f"a.{suffix}", hazy[: size[0], : size[1]], **options)
    (before, sound), results = read_clip(source), {}
    for strength in (0, 1):
        target = tmp_path / f"{strength}.{suffix}"
        assert not jaxhaze.dehaze_files(source, target, lite, strength=strength).failed
        after, kept_sound = read_clip(target)
        assert kept_sound == sound
        assert [frame.time for frame in after] == pytest.approx([frame.time for frame in before], abs=1e-4)
        for tag in ("rotation", "width", "height", "colorspace", "color_range"):
            assert getattr(after[0], tag) == getattr(before[0], tag)
        assert after[0].format.name == before[0].format.name
        results[strength] = after[-1].to_ndarray(format="rgb24")

    original, quarters = before[-1].to_ndarray(format="rgb24"), options.get("rotation", 0) // 90
    assert np.abs((results[0].astype(float) - original).mean((0, 1))).max() < 1 and psnr(results[0], original) > 38
    assert psnr(results[1], np.rot90(lite.dehaze(np.rot90(original, quarters)), -quarters)) > 29


def test_steadying_halves_flicker_without_lagging(lite, hazy):
    scene, rng = cv2.resize(hazy, None, fx=2, fy=2), np.random.default_rng(0)
    frames = [
        (scene[:360, 5 * i : 5 * i + 480] + rng.normal(0, 5, (360, 480, 3))).clip(0, 255).astype("u1")
        for i in range(30)
    ]
    steadied, separate = lite.dehaze(frames, sequence=True), lite.dehaze(frames)

    def flicker(results):
        pairs = itertools.pairwise(results[5:])
        return np.mean([np.abs(cv2.blur(a[:, 5:].astype("f4") - b[:, :-5], (41, 41))).mean() for a, b in pairs])

    assert flicker(steadied) < flicker(separate) / 2
    assert psnr(steadied[-1], separate[-1]) > 27


def test_a_cut_starts_afresh(lite, hazy, clear):
    frames = np.stack([hazy, clear, hazy, hazy[::-1]]).repeat(3, 0)
    assert min(map(psnr, lite.dehaze(frames, sequence=True), lite.dehaze(frames))) > 55


@pytest.mark.parametrize(("name", "options"), [("a.mp4", None), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", None)])
def test_a_truncated_video_leaves_nothing(refused, hazy, tmp_path, name, options):
    source = write_clip(tmp_path / name, hazy[:160, :240], options=options)
    source.write_bytes(source.read_bytes()[: source.stat().st_size * 9 // 10])
    assert name in refused("dehaze", source, "-o", f"b{source.suffix}")
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize("name", ["a.mkv", "a.avi", "a.mp4"])
def test_no_container_is_given_options_that_it_lacks(through, still, recwarn, name):
    through(still(name, "-f", "matroska") if name == "a.mp4" else still(name))
    assert not [warning for warning in recwarn if "options" in str(warning.message)]


def test_a_tag_that_is_not_utf8_does_not_stop_a_video(through, still, ffprobe):
    source = still("a.avi", "-metadata", "title=Bxche")
    source.write_bytes(source.read_bytes().replace(b"Bxche", b"B\xe4che"))
    assert ffprobe(through(source))["format"]["tags"]["title"].endswith("che")


def test_a_playlist_cannot_pull_in_other_files(refused, hazy, tmp_path):
    write_clip(tmp_path / "private.mkv", hazy[:160, :240])
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile private.mkv\n")
    assert "list.mp4" in refused("dehaze", "list.mp4", "-o", "b.mp4")


def test_sound_is_not_silently_dropped(refused, hazy, tmp_path):
    assert "audio" in refused("dehaze", write_clip(tmp_path / "a.mp4", hazy[:160, :240]), "-o", "b.webm")


def test_a_missing_extra_is_answered_with_the_install_command(refused, tmp_path, monkeypatch):
    (tmp_path / "a.mp4").touch()
    monkeypatch.setitem(sys.modules, "av", None)
    monkeypatch.delitem(sys.modules, "jaxhaze.media.video", raising=False)
    assert 'pip install ".[video]"' in refused("dehaze", "a.mp4", "-o", "b.mp4")


def described(probe):
    """What ffprobe says of a file, less what any new coding changes."""
    kept = ["codec_type", "codec_name", "codec_tag_string", "width", "height", "pix_fmt", "field_order", "disposition"]
    kept += ["color_range", "color_space", "color_transfer", "color_primaries", "r_frame_rate", "side_data_list"]
    own = ("encoder", "software", "major_brand", "minor_version", "compatible_brands", "duration", "vendor_id")

    def tags(section):
        return {key.lower(): value for key, value in section.get("tags", {}).items() if key.lower() not in own}

    streams = [{key: s.get(key) for key in kept} | tags(s) for s in probe["streams"] if s["codec_type"] != "data"]
    for stream in streams:
        stream["side_data_list"] = [x for x in stream["side_data_list"] or () if "CPB" not in x["side_data_type"]]
    frames = [frame for frame in probe["frames"] if frame["media_type"] == "video"]
    hdr = [data for data in frames[0].get("side_data_list", ()) if "meta" in data["side_data_type"]]
    chapters = [(chapter["start_time"], chapter["end_time"], chapter["tags"]) for chapter in probe["chapters"]]
    fields = [(frame["interlaced_frame"], frame["top_field_first"]) for frame in frames]
    return dict(tags=tags(probe["format"]), streams=streams, hdr=hdr, chapters=chapters, fields=fields)


@pytest.fixture
def still(ffmpeg, hazy, tmp_path, monkeypatch):
    """Has FFmpeg's own program make a video of one picture."""
    monkeypatch.chdir(tmp_path)
    Image.fromarray(hazy[:160, :256]).save("still.png")

    def still(name, *options, seconds=0.2):
        ffmpeg("-loop", 1, "-i", "still.png", "-t", seconds, *options, name)
        return Path(name)

    return still


@pytest.fixture
def first_frame(ffmpeg):
    def first_frame(path, *filters):
        ffmpeg("-y", "-i", path, "-frames:v", 1, "-vf", ",".join((*filters, "format=rgb24")), "frame.png")
        return np.asarray(Image.open("frame.png"))

    return first_frame


@pytest.mark.parametrize("name", ["chapters.mp4", "hdr10-metadata.mp4", "interlaced.ts"])
def test_tags_chapters_side_data_and_fields_are_kept(through, ffprobe, name):
    assert described(ffprobe(through(CASES / name))) == described(ffprobe(CASES / name))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mov", "-c:v prores_ks -profile:v 2 -pix_fmt yuv422p10le -timecode 10:00:00:00"),
        ("a.mov", "-c:v dnxhd -profile:v dnxhr_lb -pix_fmt yuv422p"),
        (
            "a.mp4",
            "-c:v libx265 -pix_fmt yuv420p -tag:v hvc1 -metadata com.apple.quicktime.a=b -movflags use_metadata_tags",
        ),
        (
            "a.mp4",
            "-pix_fmt yuv422p -metadata location=+48.1000+011.5000/ -metadata creation_time=2020-01-02T03:04:05Z",
        ),
        ("a.mp4", "-c:v mpeg4"),
        ("a.webm", "-pix_fmt yuv420p -metadata title=Ridge"),
        ("a.mkv", "-c:v libsvtav1 -pix_fmt yuv420p"),
        ("a.mkv", "-c:v ffv1 -pix_fmt bgr0"),
        (
            "a.mkv",
            "-pix_fmt yuv420p -metadata:s:v stereo_mode=left_right -attach still.png -metadata:s:t mimetype=font/x",
        ),
        ("a.avi", "-c:v mjpeg -pix_fmt yuvj422p"),
        ("a.ts", "-c:v mpeg2video -flags +ildct+ilme -top 0"),
    ],
)
def test_a_result_has_its_sources_codec_and_chroma(through, lite, still, ffprobe, first_frame, name, options):
    source = still(name, *options.split())
    result = through(source)
    before, after = (described(ffprobe(path)) for path in (source, result))
    after["tags"] = {key: value for key, value in after["tags"].items() if key in before["tags"]}
    for old, new in zip(before["streams"], after["streams"], strict=True):
        new.update({key: None for key in new if old.get(key) is None})
        old.update({key: None for key in new if key not in old})
        if name.endswith("mkv"):  # Matroska names codecs otherwise
            old["codec_tag_string"] = new["codec_tag_string"]
        assert new == old
    assert after == before
    assert psnr(first_frame(result), lite(first_frame(source))) > 25


def test_codec_and_quality_can_be_chosen(through, still, ffprobe):
    source = still("a.mp4", "-pix_fmt", "yuv420p")
    assert ffprobe(through(source, "b.mov", codec="prores"))["streams"][0]["codec_name"] == "prores"
    low, high = (through(source, f"{quality}.mp4", quality=quality).stat().st_size for quality in (20, 95))
    assert high > 3 * low


def test_what_a_container_cannot_hold_is_named(through):
    through(CASES / "chapters.mp4", "b.ts", left_out="chapters")


def test_stripping_leaves_sound_and_colour_but_no_tags(through, still, ffprobe):
    source = still("a.mp4", "-metadata", "location=+48.1+011.5/", "-pix_fmt", "yuv420p", "-color_trc", "arib-std-b67")
    stripped = described(ffprobe(through(source, strip_metadata=True)))
    assert (stripped["tags"], stripped["streams"][0]["color_transfer"]) == ({}, "arib-std-b67")
    stripped = described(ffprobe(through(CASES / "chapters.mp4", strip_metadata=True)))
    assert len(stripped["streams"]) == 3 and not stripped["chapters"] and "timecode" not in stripped["streams"][0]


def test_hd_video_without_tags_is_read_as_bt709(through, lite, still, first_frame):
    source = still(
        "a.mkv",
        "-vf",
        "scale=1280:720:out_color_matrix=bt709,format=yuv420p,setparams=colorspace=unknown",
        seconds=0.04,
    )
    as_played = "scale=in_color_matrix=bt709:flags=accurate_rnd+full_chroma_int"
    before, same = (first_frame(path, as_played) for path in (source, through(source, "same.mkv", strength=0)))
    assert np.abs((same.astype(int) - before).mean((0, 1))).max() < 0.5 and psnr(same, before) > 42
    assert psnr(first_frame(through(source), as_played), lite(before)) > 35


@pytest.mark.parametrize("curve", ["smpte2084", "arib-std-b67"])
def test_hdr_video_gets_the_result_of_the_same_scene_in_sdr(through, lite, hazy, still, first_frame, curve):
    to_hdr = f"format=gbrp,zscale=tin=iec61966-2-1:pin=bt709:t={curve}:p=bt2020:m=bt2020nc:npl=203,format=yuv444p10le"
    source = still("a.mkv", "-vf", to_hdr, "-c:v", "ffv1", seconds=0.04)
    to_sdr = ("zscale=t=iec61966-2-1:p=bt709:npl=203", "format=gbrp")
    result, expected = first_frame(through(source), *to_sdr), lite(hazy[:160, :256])
    assert abs(result.mean() - expected.mean()) < 4 and psnr(result, expected) > 28


@pytest.mark.parametrize("name", ["a.mkv", "a.avi"])
def test_a_video_that_lacks_only_its_last_frames_is_cut_short(refused, ffmpeg, name):
    ffmpeg("-f", "lavfi", "-i", "testsrc2=s=64x64:r=1:d=8,noise=alls=30:allf=t", "-c:v", "mjpeg", name)
    Path(name).write_bytes(Path(name).read_bytes()[: Path(name).stat().st_size * 96 // 100])
    assert "cut short" in refused("dehaze", name, "-o", "b.mkv")


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_a_range_of_time_with_a_comparison_beside_it(run, ffmpeg, ffprobe, first_frame, name):
    ramp = "color=s=64x48:r=10:d=4,geq=lum=20+5*N:cb=128:cr=128"
    ffmpeg("-f", "lavfi", "-i", ramp, "-f", "lavfi", "-i", "sine=d=4", "-c:v", "libx264", "-g", 7, "-c:a", "aac", name)
    assert run("dehaze", name, "-o", "b.mkv", "--start", "0:02", "--end", 3, "--strength", 0, "--side-by-side")[0] == 0
    for path, width in (("b.mkv", 64), ("b_comparison.mkv", 128)):
        probe = ffprobe(path)
        assert [frame["width"] for frame in probe["frames"] if "width" in frame] == [width] * 10
        assert float(probe["format"]["duration"]) == pytest.approx(1, abs=0.15) and len(probe["streams"]) == 2
    assert first_frame("b.mkv").mean() == pytest.approx((120 - 16) * 255 / 219, abs=3)


def frame_times(probe):
    return [float(frame["best_effort_timestamp_time"]) for frame in probe["frames"] if "width" in frame]


def test_a_webms_transparency_is_kept(through, still, ffmpeg):
    source = still("a.webm", "-vf", "format=rgba,geq=r='r(X,Y)':g='g(X,Y)':b='b(X,Y)':a=X", "-pix_fmt", "yuva420p")
    ffmpeg("-c:v", "libvpx-vp9", "-i", through(source), "-frames:v", 1, "frame.png")
    assert np.abs(np.asarray(Image.open("frame.png"))[..., 3] - np.arange(256)).mean() < 2


@pytest.mark.parametrize("codec", ENCODERS)
def test_every_codec_can_be_asked_for_and_keeps_the_colours(through, still, ffprobe, first_frame, codec):
    Path("in").mkdir()
    source = still("in/a.mp4", "-pix_fmt", "yuv420p", "-color_primaries", "smpte432", "-color_trc", "bt709")
    result = through("in", codec=codec, strength=0)
    probe = ffprobe(result)
    assert probe["streams"][0]["codec_name"] == codec and psnr(first_frame(result), first_frame(source)) > 32
    assert codec != "prores" or probe["frames"][0]["color_primaries"] == "smpte432"


def test_a_result_that_would_not_play_right_is_refused(refused, still, hazy, tmp_path):
    assert "cannot become prores" in refused("dehaze", CASES / "interlaced.ts", "-o", "b.ts", "--codec", "prores")
    assert "rotation" in refused("dehaze", write_clip(tmp_path / "a.mp4", hazy[:160, :240], rotation=90), "-o", "b.ts")


def test_xmp_depth_and_fields_that_stay_behind_are_named(through, exiftool):
    shutil.copy(CASES / "hdr10-metadata.mp4", "a.mp4")
    exiftool("a.mp4", "-XMP:Rating=4")
    through("a.mp4", left_out="XMP")
    through("a.mp4", "b.mkv", codec="mpeg4", left_out="the mastering display; the light levels; the bits past 8")
    through(CASES / "interlaced.ts", codec="hevc", left_out="the field order")


def test_an_avi_keeps_its_length(through, still, ffprobe):
    source = still("a.avi", "-c:v", "libx264", "-pix_fmt", "yuv420p", seconds=0.4)
    assert frame_times(ffprobe(through(source))) == pytest.approx(np.arange(10) / 25)


def test_joined_mpeg_ts_is_whole_and_an_excerpt_may_start_in_its_first_group(through, refused, ffmpeg, ffprobe):
    ffmpeg(
        "-f",
        "lavfi",
        "-i",
        "testsrc2=s=64x48:d=2",
        "-c:v",
        "libx264",
        "-g",
        25,
        "-f",
        "segment",
        "-segment_time",
        1,
        "%d.ts",
    )
    Path("a.ts").write_bytes(whole := Path("0.ts").read_bytes() + Path("1.ts").read_bytes())
    assert len(frame_times(ffprobe(through("a.ts")))) == 50
    assert len(frame_times(ffprobe(through("a.ts", "b.ts", start=0.2, end=0.6)))) == 10
    Path("hole.ts").write_bytes(whole[: 188 * 6] + whole[188 * 9 :])
    assert "damaged" in refused("dehaze", "hole.ts", "-o", "c.ts")


def test_an_excerpt_shows_the_subtitle_that_was_showing(through, still, ffmpeg):
    Path("a.srt").write_text("1\n00:00:00,100 --> 00:00:00,900\nFog\n")
    ffmpeg("-i", still("a.mkv", seconds=1), "-i", "a.srt", "-c", "copy", "b.mkv")
    assert b"00:00:00,000 --> 00:00:00,200\nFog" in ffmpeg("-i", through("b.mkv", start=0.4, end=0.6), "-f", "srt", "-")


@pytest.mark.parametrize(
    ("codec", "suffix"),
    [
        *((codec, "mkv") for codec in ENCODERS if codec != "dnxhd"),
        *((codec, "mov") for codec in ("prores", "dnxhd", "mpeg4")),
        *((codec, "avi") for codec in ("mpeg4", "ffv1", "mjpeg")),
        ("mpeg4", "mp4"),
        ("mpeg2video", "ts"),
    ],
)
def test_range_and_matrix_are_true_in_every_codec(through, ffmpeg, first_frame, codec, suffix):
    colours = np.array([(8, 8, 8), (248, 248, 248), (220, 30, 30), (30, 220, 30)], np.uint8)
    Image.fromarray(np.tile(colours.repeat(64, 0), (128, 1, 1))).save("bars.png")
    # BT.601 for the one codec that is always BT.709, and BT.709 for the rest.
    matrix = "smpte170m" if codec == "dnxhd" else "bt709"
    full = f"scale=out_color_matrix={matrix}:out_range=pc,format=yuv420p"
    tags = ("-color_range", "pc", "-colorspace", matrix)
    ffmpeg("-loop", 1, "-i", "bars.png", "-t", 0.2, "-vf", full, *tags, "-crf", 1, "a.mp4")
    result = first_frame(through("a.mp4", f"b.{suffix}", codec=codec, strength=0))
    assert np.abs(result[64, 32::64].astype(int) - colours).max() <= 5


def test_full_range_survives_ten_bits(through, still, first_frame):
    source = still("a.mkv", "-vf", "scale=out_range=pc,format=yuv420p10le", "-color_range", "pc", "-c:v", "ffv1")
    assert psnr(first_frame(through(source, strength=0)), first_frame(source)) > 38


def test_rgb_hdr_keeps_its_tags_as_prores(through, still, ffprobe):
    tags = ("-color_primaries", "bt2020", "-color_trc", "smpte2084")
    source = still("a.mkv", "-c:v", "ffv1", "-pix_fmt", "gbrp10le", *tags, seconds=0.04)
    (frame,) = ffprobe(through(source, "b.mov", codec="prores"))["frames"]
    assert [frame[f"color_{tag}"] for tag in ("primaries", "transfer", "space")] == ["bt2020", "smpte2084", "bt2020nc"]


@pytest.mark.parametrize(
    ("siting", "codec", "kept", "moved"),
    [
        *((siting, "h264", siting, 0) for siting in ("left", "center", "topleft")),
        ("left", "hevc", "left", 0),
        ("left", "mjpeg", "center", -0.25),
        ("center", "mpeg2video", "left", 0.25),
    ],
)
def test_chroma_stays_in_place(through, ffmpeg, ffprobe, siting, codec, kept, moved):
    """`moved` is in chroma samples, and makes up for the codec's own siting."""

    def centre(path):
        planes = np.frombuffer(ffmpeg("-i", path, "-f", "rawvideo", "-"), np.uint8)
        blue = planes[64 * 64 :][: 32 * 32].reshape(32, 32)[8:21, 8:21] - 128.0
        return np.array([blue.sum(axis) @ np.arange(13) for axis in (0, 1)]) / blue.sum()

    spot = "color=s=64x64:d=0.04,geq=lum=128:cb='128+50*between(X,12,16)*between(Y,12,16)':cr=128"
    ffmpeg("-f", "lavfi", "-i", spot, "-chroma_sample_location", siting, "-crf", 1, "a.mkv")
    result = through("a.mkv", codec=codec, strength=0, quality=100)
    assert ffprobe(result)["frames"][0]["chroma_location"] == kept
    assert centre(result) - centre("a.mkv") == pytest.approx([moved, 0], abs=0.06)


@pytest.mark.parametrize("start", [12, 30, 45])
def test_an_excerpt_of_mpeg_ts_may_start_long_after_a_key_frame(through, ffmpeg, ffprobe, first_frame, start):
    ramp = "color=s=64x48:r=2:d=52,geq=lum=20+2*N:cb=128:cr=128"
    ffmpeg("-f", "lavfi", "-i", ramp, "-c:v", "libx264", "-g", 32, "-sc_threshold", 0, "a.ts")
    result = through("a.ts", start=start, end=start + 6, strength=0)
    assert len(frame_times(ffprobe(result))) == 12
    assert first_frame(result).mean() == pytest.approx((4 + 4 * start) * 255 / 219, abs=2)


@pytest.mark.parametrize("name", ["a.mkv", "a.avi"])
@pytest.mark.parametrize("excerpt", [("--start", 2), ("--end", 7), ("--start", 2, "--end", 7)])
def test_a_range_of_time_does_not_hide_that_a_video_is_cut_short(refused, ffmpeg, name, excerpt):
    ffmpeg("-f", "lavfi", "-i", "testsrc2=s=64x64:r=1:d=8,noise=alls=30:allf=t", "-c:v", "mjpeg", name)
    Path(name).write_bytes(Path(name).read_bytes()[: Path(name).stat().st_size * 2 // 3])
    assert "cut short" in refused("dehaze", name, "-o", "b.mkv", *excerpt)


@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
def test_an_excerpt_near_the_end_of_an_avi_with_b_frames_has_only_its_own_frames(through, ffmpeg, ffprobe, codec):
    ffmpeg("-f", "lavfi", "-i", "testsrc2=s=64x48:r=10:d=4", "-c:v", codec, "-bf", 2, "a.avi")
    assert len(frame_times(ffprobe(through("a.avi", "part.mp4", start=2, end=3)))) == 10
    assert len(frame_times(ffprobe(through("a.avi", "rest.mp4", start=3)))) == 10
