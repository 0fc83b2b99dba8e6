"""Video files, through PyAV: the frames on their way from a decoder to an encoder."""

import itertools
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.video.reformatter import Colorspace, Interpolation
from tqdm.auto import tqdm

from jaxhaze.arrays import Pixels
from jaxhaze.errors import JaxhazeError
from jaxhaze.media import video_streams as streams
from jaxhaze.media.colour import Encoding
from jaxhaze.media.photo import Unsupported
from jaxhaze.media.video_encoder import add_encoder, is_deep
from jaxhaze.media.video_options import VideoOptions

#: Twice the pixels of an 8K frame.
MAX_FRAME_PIXELS = 2 * 8192 * 4320

# FFmpeg's fast conversion truncates, which darkens every frame by a level or two.
_ROUNDED = Interpolation.BILINEAR | Interpolation.ACCURATE_RND

_UNSPECIFIED, _BT709 = 2, 1


class Frame(NamedTuple):
    #: Upright RGB, with alpha if the video has it.
    pixels: Pixels
    #: Since the frame before.
    seconds: float
    encoding: Encoding
    #: Whether its left and right edges meet.
    wraps_around: bool


def map_frames(source: Path, target: Path, change: Callable[[Frame], Pixels], options: VideoOptions) -> list[str]:
    """Writes each frame as `change` makes it, and all else as it is. Returns the names of what was left out."""
    try:
        with streams.opened(source) as reader:
            video = _checked_video(reader, source, options)
            with av.open(
                str(target.absolute()), "w", container_options=streams.muxer_options(reader, target)
            ) as writer:
                left_out = _transcode(reader, video, writer, change, options)
                wanted = streams.tags(writer)
        return [] if options.strip_metadata else left_out + streams.missing_tags(wanted, target)
    except Unsupported as error:
        raise JaxhazeError(f"{source} {error}") from None
    except av.FFmpegError as error:
        if isinstance(error, OSError) and error.filename != str(source.absolute()):
            raise OSError(error.errno, error.strerror) from None
        raise JaxhazeError(f"{source} is damaged, or cannot be coded as asked ({error.strerror})") from None


def _checked_video(reader: Any, source: Path, options: VideoOptions) -> Any:
    video = reader.streams.best("video")
    if video is None or video.codec_context is None:
        raise Unsupported("has no video stream that can be decoded")
    decoder = video.codec_context
    if decoder.width * decoder.height > MAX_FRAME_PIXELS:
        raise Unsupported(f"is {decoder.width}×{decoder.height}; the limit is {MAX_FRAME_PIXELS // 10**6} megapixels")
    if "matroska" in reader.format.name and not options.is_excerpt and streams.ends_early(source):
        raise Unsupported("is cut short")
    decoder.thread_type = "AUTO"
    return video


def _transcode(
    reader: Any, video: Any, writer: Any, change: Callable[[Frame], Pixels], options: VideoOptions
) -> list[str]:
    items = _frames_and_packets(reader, video, options)
    # The first frame says how to set up the encoder, which must be done before anything is written.
    early = []
    for first in items:
        early.append(first)
        if isinstance(first, av.VideoFrame):
            break
    else:
        raise Unsupported("has no frames" + " in that range of time" * options.is_excerpt)
    wraps_around = "SPHERICAL" in streams.side_data(first)
    pixels = _changed(first, change, 0, wraps_around)
    outputs, left_out = streams.add_streams(
        reader, writer, video, first, options, lambda: add_encoder(writer, video, first, pixels.shape, options)
    )
    encoder, rate = outputs[video.index], video.guessed_rate or Fraction(25)

    previous, period = None, max(1, round(1 / (rate * video.time_base)))
    seconds = min(options.end or np.inf, (reader.duration or 0) / av.time_base) - options.start
    count = video.frames if video.frames and not options.is_excerpt else max(0, round(seconds * rate))
    with tqdm(total=count or None, desc=Path(reader.name).name, unit="frame", leave=False, disable=None) as bar:
        for item in itertools.chain(early, items):
            if isinstance(item, av.VideoFrame):
                pts = item.pts or 0
                if previous is not None:
                    # Old AVI files have timestamps missing or out of order.
                    pts = pts if pts > previous else previous + period
                    pixels = _changed(item, change, float((pts - previous) * video.time_base), wraps_around)
                frame = _coded(pixels, item, encoder.codec_context)
                frame.pts, frame.time_base, frame.duration, previous = pts, video.time_base, item.duration, pts
                writer.mux(encoder.encode(frame))
                bar.update()
            elif item.stream.index in outputs:
                item.stream = outputs[item.stream.index]
                writer.mux(item)
    writer.mux(encoder.encode())
    return left_out


def _frames_and_packets(reader: Any, video: Any, options: VideoOptions) -> Iterator[Any]:
    """The video's frames and the other streams' packets. An excerpt's times count from its start."""
    origin = (reader.start_time or 0) / av.time_base
    start, end = origin + options.start, origin + (options.end or np.inf)
    if options.start:
        # MPEG-TS has no index, and lands between key frames.
        reader.seek(round(max(origin, start - 10 * (reader.format.name == "mpegts")) * av.time_base))
    reached, past_end = 0.0, False
    for packet in reader.demux():
        if packet.is_corrupt:
            raise Unsupported("is damaged or cut short")
        if packet.size and packet.pts is not None:
            reached = max(reached, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        for item in packet.decode() if packet.stream is video else [packet] * bool(packet.size):
            if not options.is_excerpt or item.pts is None:
                yield item
                continue
            time = float(item.pts * packet.stream.time_base)
            # Streams are interleaved to within about a second.
            past_end |= packet.stream is video and time > end + 1
            if start - 1e-4 <= time < end - 1e-4:
                shift = round(start / packet.stream.time_base)
                item.pts, item.dts = item.pts - shift, None if item.dts is None else item.dts - shift
                yield item
        if past_end:
            return
    # Some containers end without complaint wherever the file does. An AVI's duration shrinks with it.
    promised = video.frames * video.time_base if reader.format.name == "avi" else (reader.duration or 0) / av.time_base
    if not options.is_excerpt and reached < promised - (0.05 * promised + 0.2 if reader.format.name != "avi" else 0.2):
        raise Unsupported(f"is cut short: it ends at {reached:.1f} s of {float(promised):.1f} s")


def _changed(frame: Any, change: Callable[[Frame], Pixels], seconds: float, wraps_around: bool) -> Pixels:
    """The frame's new RGB, turned as it is stored."""
    # Eight bits are rounded only with full chroma, which FFmpeg gets wrong for sixteen.
    decoding = _ROUNDED if is_deep(frame) else _ROUNDED | Interpolation.FULL_CHR_H_INT
    rgb = frame.reformat(format=_rgb_layout(frame), src_colorspace=_matrix(frame), interpolation=decoding).to_ndarray()
    quarters, encoding = round(frame.rotation / 90), Encoding.from_cicp(frame.color_primaries, frame.color_trc)
    return np.rot90(change(Frame(np.rot90(rgb, quarters), seconds, encoding, wraps_around)), -quarters)


def _coded(pixels: Pixels, original: Any, encoder: Any) -> Any:
    rgb = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), _rgb_layout(original))
    rgb.colorspace = _BT709 if original.format.is_rgb or _matrix(original) else original.colorspace
    frame: Any = rgb.reformat(
        encoder.width, encoder.height, encoder.pix_fmt, interpolation=_ROUNDED, dst_color_range=encoder.color_range
    )
    if (frame.format.name, frame.width, frame.height) != (original.format.name, original.width, original.height):
        return frame
    # Into the original, which alone can carry its field order and captions to the encoder.
    original.make_writable()
    for new, old in zip(frame.planes, original.planes, strict=True):
        rows, into = (np.frombuffer(plane, np.uint8).reshape(plane.height, -1) for plane in (new, old))
        width = min(new.line_size, old.line_size)
        into[:, :width] = rows[:, :width]
    original.pict_type = 0
    return original


def _matrix(frame: Any) -> Colorspace | None:
    """Players take HD video without tags for BT.709, where FFmpeg would take BT.601."""
    is_hd = max(frame.width, frame.height) >= 1280 or min(frame.width, frame.height) > 576
    return Colorspace.ITU709 if frame.colorspace == _UNSPECIFIED and is_hd else None


def _rgb_layout(frame: Any) -> str:
    alpha = any(component.is_alpha for component in frame.format.components)
    return ("rgba64le" if alpha else "rgb48le") if is_deep(frame) else ("rgba" if alpha else "rgb24")
