"""Reading a video, or a part of it, and noticing when it is not whole."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av

from jaxhaze.media.photo import Unsupported
from jaxhaze.media.video_options import ENCODERS, VideoOptions
from jaxhaze.media.video_streams import opened

#: Twice the pixels of an 8K frame.
MAX_FRAME_PIXELS = 2 * 8192 * 4320


def checked_video(reader: Any, source: Path, options: VideoOptions) -> Any:
    video = reader.streams.best("video")
    if video is None or video.codec_context is None:
        raise Unsupported("has no video stream that can be decoded")
    decoder = video.codec_context
    if decoder.width * decoder.height > MAX_FRAME_PIXELS:
        raise Unsupported(f"is {decoder.width}×{decoder.height}; the limit is {MAX_FRAME_PIXELS // 10**6} megapixels")
    if "matroska" in reader.format.name and _ends_early(source):
        raise Unsupported("is cut short")
    return video


def frames_and_packets(reader: Any, video: Any, options: VideoOptions) -> Iterator[Any]:
    """The video's frames and the other streams' packets. An excerpt's times count from its start."""
    origin, container = (reader.start_time or 0) / av.time_base, reader.format.name
    start, end = origin + options.start, origin + (options.end or math.inf)
    seek_to = start - 10  # well before, for a subtitle that is showing already
    if container == "mpegts" and seek_to > origin:  # it has no index, so a seek does not go back to a key frame
        seek_to = _last_key_frame(Path(reader.name), video.index, start) - 10
    if seek_to > origin:
        reader.seek(round(seek_to * av.time_base))
    needs_key_frame = seek_to > origin
    decoder, reached, delay = _decoder(video, container), 0.0, None
    following = 0
    for packet in reader.demux():
        # Where MPEG-TS files were joined, whole packets are flagged too, so there the decoder is the judge.
        if packet.is_corrupt and container != "mpegts":
            raise Unsupported("is damaged or cut short")
        if packet.size and (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
            reached = max(reached, float((stamp + (packet.duration or 0)) * packet.time_base))
        if packet.stream is video and needs_key_frame:
            if not packet.is_keyframe:
                continue
            needs_key_frame = False
        for item in decoder.decode(packet) if packet.stream is video else [packet] * bool(packet.size):
            if packet.stream is video and container == "avi":  # it has only the order of decoding
                delay = (item.dts or 0) * (options.start <= 10) if delay is None else delay
                item.pts = following if item.dts is None else item.dts - delay  # the last B-frames have no time
                following = item.pts + (item.duration or 1)
            if not options.is_excerpt or item.pts is None:
                yield item
            elif packet.stream is video and item.pts * video.time_base > end + 1:
                return  # streams are interleaved to within about a second
            elif _moved_into_excerpt(item, packet.stream, start, end):
                yield item
    # Some containers end without complaint wherever the file does. An AVI's duration shrinks with it.
    promised = float(video.frames * video.time_base) if container == "avi" else (reader.duration or 0) / av.time_base
    if reached < promised * (1 if container == "avi" else 0.95) - 0.2:
        raise Unsupported(f"is cut short: it ends at {reached:.1f} s of {promised:.1f} s")


def _last_key_frame(path: Path, stream: int, time: float) -> float:
    """Returns the time of the last key frame up to `time`. It decodes nothing."""
    found = 0.0
    with opened(path) as reader:
        for packet in reader.demux(stream):
            if packet.is_keyframe and packet.pts is not None:
                if packet.pts * packet.time_base > time:
                    break
                found = float(packet.pts * packet.time_base)
    return found


def _decoder(video: Any, container: str) -> Any:
    decoder = video.codec_context
    # FFmpeg's own VP8 and VP9 decoders pass over alpha.
    if decoder.name in ("vp8", "vp9") and "alpha_mode" in map(str.lower, video.metadata):
        decoder = av.CodecContext.create(ENCODERS[decoder.name], "r")
    decoder.thread_type = "AUTO"
    decoder.options = {"err_detect": "explode"} if container == "mpegts" else {}
    return decoder


def _moved_into_excerpt(item: Any, stream: Any, start: float, end: float) -> bool:
    """False for a frame or a packet that lies outside it."""
    first, last = round(start / stream.time_base), (end - 1e-4) / stream.time_base
    if stream.type == "subtitle" and item.duration and item.pts + item.duration > first:
        shown_until = min(item.pts + item.duration, last)
        item.pts = item.dts = max(item.pts, first)
        item.duration = max(1, round(shown_until - item.pts))
    if not first <= item.pts < last:
        return False
    item.pts, item.dts = item.pts - first, None if item.dts is None else item.dts - first
    return True


def _ends_early(path: Path) -> bool:
    """For Matroska, whose reader says so only in its log."""
    level = av.logging.get_level()
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as lines, opened(path) as reader:
            for _ in reader.demux():
                pass
    finally:
        av.logging.set_level(level)
    return any("ended prematurely" in message for *_, message in lines)
