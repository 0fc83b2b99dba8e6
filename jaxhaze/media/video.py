"""Video files, through PyAV: the frames on their way from a decoder to an encoder."""

import itertools
from collections.abc import Callable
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
from jaxhaze.media.video_encoder import BT709, COLOUR_TAGS, UNSPECIFIED, add_encoder, chroma_siting, is_deep
from jaxhaze.media.video_options import VideoOptions
from jaxhaze.media.video_reader import checked_video, frames_and_packets

# FFmpeg's fast conversion truncates, which darkens every frame by a level or two.
_ROUNDED = Interpolation.BILINEAR | Interpolation.ACCURATE_RND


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
            video = checked_video(reader, source, options)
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
        problem = (
            "is damaged or cut short"
            if isinstance(error, av.InvalidDataError | EOFError)
            else "cannot be coded as asked"
        )
        raise JaxhazeError(f"{source} {problem} ({error.strerror})") from None


def _transcode(
    reader: Any, video: Any, writer: Any, change: Callable[[Frame], Pixels], options: VideoOptions
) -> list[str]:
    items = frames_and_packets(reader, video, options)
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
        reader, writer, video, options, lambda: add_encoder(writer, video, first, pixels.shape, options)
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


def _changed(frame: Any, change: Callable[[Frame], Pixels], seconds: float, wraps_around: bool) -> Pixels:
    """The frame's new RGB, turned as it is stored."""
    # Eight bits are rounded only with full chroma, which FFmpeg gets wrong for sixteen.
    decoding = _ROUNDED if is_deep(frame) else _ROUNDED | Interpolation.FULL_CHR_H_INT
    frame.chroma_location = chroma_siting(frame)
    rgb = frame.reformat(
        format=_rgb_layout(frame),
        src_colorspace=_matrix(frame),
        src_color_range=frame.color_range,
        interpolation=decoding,
    ).to_ndarray()
    quarters, encoding = round(frame.rotation / 90), Encoding.from_cicp(frame.color_primaries, frame.color_trc)
    return np.rot90(change(Frame(np.rot90(rgb, quarters), seconds, encoding, wraps_around)), -quarters)


def _coded(pixels: Pixels, original: Any, encoder: Any) -> Any:
    rgb = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), _rgb_layout(original))
    # The conversion takes these two from the frame that it is given.
    rgb.colorspace = BT709 if _matrix(encoder) else encoder.colorspace
    rgb.chroma_location = encoder.chroma_sample_location
    frame: Any = rgb.reformat(
        encoder.width, encoder.height, encoder.pix_fmt, interpolation=_ROUNDED, dst_color_range=encoder.color_range
    )
    if (frame.format.name, frame.width, frame.height) == (original.format.name, original.width, original.height):
        frame = _copied_into(original, frame)
    for tag in COLOUR_TAGS:  # ProRes repeats them in every frame
        setattr(frame, tag, getattr(encoder, tag))
    return frame


def _copied_into(original: Any, frame: Any) -> Any:
    """Only the decoder's own frame can carry its field order and captions to the encoder."""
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
    return Colorspace.ITU709 if frame.colorspace == UNSPECIFIED and is_hd else None


def _rgb_layout(frame: Any) -> str:
    alpha = any(component.is_alpha for component in frame.format.components)
    return ("rgba64le" if alpha else "rgb48le") if is_deep(frame) else ("rgba" if alpha else "rgb24")
