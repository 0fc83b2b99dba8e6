"""Video files, through PyAV."""

import itertools
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import Interpolation
from tqdm.auto import tqdm

from jaxhaze.arrays import Pixels
from jaxhaze.errors import JaxhazeError
from jaxhaze.media.files import atomically

#: Twice the pixels of an 8K frame.
MAX_FRAME_PIXELS = 2 * 8192 * 4320

_H264 = ("libx264", {"crf": "17", "preset": "veryfast"})
_VP9 = ("libvpx-vp9", {"crf": "20", "b": "0", "deadline": "good", "cpu-used": "5", "row-mt": "1"})

# Containers only: a playlist with a video's name could make FFmpeg read other files and addresses.
_READING = {"format_whitelist": "mov,matroska,avi,mpegts", "protocol_whitelist": "file"}

# FFmpeg's fast conversion truncates, which darkens every frame by a level or two.
_ROUNDED = Interpolation.BILINEAR | Interpolation.ACCURATE_RND

# PyAV 18, the last for Python 3.11, stops at a tag that is not UTF-8 unless told otherwise.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}

_COLOUR_TAGS = ("colorspace", "color_range", "color_primaries", "color_trc")

Change = Callable[[Pixels, float], Pixels]


def map_frames(source: Path, target: Path, change: Change) -> None:
    """Streams upright RGB frames through `change`, with the seconds since the frame before.

    Sound, subtitles, timestamps, rotation and colour tags are kept.
    """
    try:
        with (
            av.open(str(source.absolute()), container_options=_READING, **_ANY_TAGS) as reader,
            atomically(target) as partial,
            av.open(str(partial.absolute()), "w") as writer,
        ):
            _transcode(reader, writer, change, _VP9 if target.suffix.lower() == ".webm" else _H264)
    except JaxhazeError as error:
        raise JaxhazeError(f"{source} {error}") from None
    except av.FFmpegError as error:
        raise JaxhazeError(f"cannot turn {source} into {target} ({error.strerror})") from None


def _transcode(reader: Any, writer: Any, change: Change, codec: tuple[str, dict[str, str]]) -> None:
    video = reader.streams.best("video")
    if video is None or video.codec_context is None:
        raise JaxhazeError("has no video stream that can be decoded")
    decoder = video.codec_context
    if decoder.width * decoder.height > MAX_FRAME_PIXELS:
        raise JaxhazeError(f"is {decoder.width}×{decoder.height}; the limit is {MAX_FRAME_PIXELS // 10**6} megapixels")
    decoder.thread_type = "AUTO"
    rate = video.guessed_rate or video.average_rate or Fraction(25)
    encoder = writer.add_stream(codec[0], rate, codec[1])
    copies = _copied_streams(reader, writer)
    writer.metadata.update(reader.metadata)

    items = _frames_and_packets(reader, video, copies)
    # The rotation comes with the first frame, and must be known before anything is written.
    early = []
    for item in items:
        early.append(item)
        if isinstance(item, av.VideoFrame):
            _match(encoder, video, item)
            break
    else:
        raise JaxhazeError("has no frames")

    previous, period = None, max(1, round(1 / (rate * video.time_base)))
    with tqdm(total=video.frames or None, unit="frame", leave=False, disable=None) as bar:
        for item in itertools.chain(early, items):
            if isinstance(item, av.VideoFrame):
                pts = item.pts or 0
                # Old AVI files have timestamps missing or out of order.
                pts = pts if previous is None or pts > previous else previous + period
                frame = _changed(item, encoder, change, float((pts - (previous or 0)) * video.time_base))
                frame.pts, frame.time_base, frame.duration, previous = pts, video.time_base, item.duration, pts
                writer.mux(encoder.encode(frame))
                bar.update()
            else:
                item.stream = copies[item.stream.index]
                writer.mux(item)
    writer.mux(encoder.encode())


def _copied_streams(reader: Any, writer: Any) -> dict[int, Any]:
    copies = {}
    for stream in (*reader.streams.audio, *reader.streams.subtitles):
        try:
            copies[stream.index] = copy = writer.add_stream_from_template(stream)
        except ValueError:
            raise JaxhazeError(f"has {stream.type} that the output's format cannot hold; keep its extension") from None
        copy.metadata.update(stream.metadata)
    return copies


def _frames_and_packets(reader: Any, video: Any, copies: dict[int, Any]) -> Iterator[Any]:
    end = 0.0
    for packet in reader.demux():
        if packet.is_corrupt:
            raise JaxhazeError("is damaged or cut short")
        if packet.size and packet.pts is not None:
            end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream is video:
            yield from packet.decode()
        elif packet.stream.index in copies and packet.size:
            yield packet
    # Some containers end without complaint wherever the file does.
    if reader.duration and end < 0.95 * reader.duration / av.time_base - 0.2:
        raise JaxhazeError(f"is cut short: it ends at {end:.1f} s of {reader.duration / av.time_base:.1f} s")


def _match(encoder: Any, video: Any, frame: Any) -> None:
    """Sets the encoder up like the input."""
    context = encoder.codec_context
    context.width, context.height = frame.width, frame.height
    chroma = "444" if frame.width % 2 or frame.height % 2 else "420"
    context.pix_fmt = f"yuv{chroma}p" + "10le" * _is_deep(frame)
    encoder.time_base = context.time_base = video.time_base
    if video.sample_aspect_ratio:
        context.sample_aspect_ratio = video.sample_aspect_ratio
    if not frame.format.is_rgb:
        for tag in _COLOUR_TAGS:
            setattr(context, tag, getattr(frame, tag))
    if matrix := frame.side_data.get("DISPLAYMATRIX"):
        encoder.set_display_matrix(np.frombuffer(bytes(matrix), np.int32).tolist())


def _changed(frame: Any, encoder: Any, change: Change, seconds: float) -> Any:
    layout, quarters = "rgb48le" if _is_deep(frame) else "rgb24", round(frame.rotation / 90)
    # Eight bits are rounded only with full chroma, which FFmpeg gets wrong for sixteen.
    decoding = _ROUNDED if _is_deep(frame) else _ROUNDED | Interpolation.FULL_CHR_H_INT
    upright = np.rot90(frame.reformat(format=layout, interpolation=decoding).to_ndarray(), quarters)
    rgb = av.VideoFrame.from_ndarray(np.ascontiguousarray(np.rot90(change(upright, seconds), -quarters)), layout)
    context = encoder.codec_context
    rgb.colorspace = context.colorspace
    return rgb.reformat(
        context.width, context.height, context.pix_fmt, interpolation=_ROUNDED, dst_color_range=context.color_range
    )


def _is_deep(frame: Any) -> bool:
    return frame.format.components[0].bits > 8
