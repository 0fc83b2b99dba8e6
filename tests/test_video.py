import itertools
import sys
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from helpers import psnr

import jaxhaze
from jaxhaze.inference.video import frame_dehazer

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
    steady = frame_dehazer(lite)
    steadied, separate = [steady(frame, 1 / 30) for frame in frames], lite.dehaze(frames)

    def flicker(results):
        pairs = itertools.pairwise(results[5:])
        return np.mean([np.abs(cv2.blur(a[:, 5:].astype("f4") - b[:, :-5], (41, 41))).mean() for a, b in pairs])

    assert flicker(steadied) < flicker(separate) / 2
    assert psnr(steadied[-1], separate[-1]) > 27


def test_a_cut_starts_afresh(lite, hazy, clear):
    steady = frame_dehazer(lite)
    for shot in (hazy, clear, hazy, hazy[::-1]):
        for _ in range(3):
            assert psnr(steady(shot, 1 / 30), lite.dehaze(shot)) > 55


@pytest.mark.parametrize(("name", "options"), [("a.mp4", None), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", None)])
def test_a_truncated_video_leaves_nothing(refused, hazy, tmp_path, name, options):
    source = write_clip(tmp_path / name, hazy[:160, :240], options=options)
    source.write_bytes(source.read_bytes()[: source.stat().st_size * 9 // 10])
    assert name in refused("dehaze", source, "-o", f"b{source.suffix}")
    assert list(tmp_path.iterdir()) == [source]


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
    assert "pip install av" in refused("dehaze", "a.mp4", "-o", "b.mp4")
