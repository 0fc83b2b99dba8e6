"""All of a video file but its frames: the other streams, the tags and the chapters."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import av
from av.stream import Discard, Disposition

from jaxhaze.errors import listing
from jaxhaze.media.photo import Unsupported
from jaxhaze.media.video_options import VideoOptions

# Containers only: a playlist with a video's name could make FFmpeg read other files and addresses.
_READING = {"format_whitelist": "mov,matroska,avi,mpegts", "protocol_whitelist": "file"}

# What a muxer writes about its own work, and the statistics of the old coding.
_OWN_TAGS = {"major_brand", "minor_version", "compatible_brands", "encoder", "software", "vendor_id", "duration"}
_OWN_TAGS |= {"xmp", "alpha_mode", "bps", "number_of_frames", "number_of_bytes"}

# The tags that MP4 and MOV both have places for. Others need their table of free keys.
_USUAL_TAGS = {"title", "artist", "album", "date", "comment", "genre", "copyright", "creation_time", "timecode"}


def opened(path: Path) -> Any:
    reader = av.open(str(path.absolute()), container_options=_READING)
    if "mov" not in reader.format.name:
        return reader
    # MP4's reader shows XMP only on request, and PyAV warns if any other reader is asked.
    reader.close()
    return av.open(str(path.absolute()), container_options=_READING | {"export_xmp": "1"})


def side_data(frame: Any) -> dict[str, bytes]:
    return {kind.name: bytes(data) for kind, data in frame.side_data.items()}


def muxer_options(reader: Any, target: Path) -> dict[str, str]:
    if target.suffix.lower() not in (".mp4", ".m4v", ".mov"):
        return {}
    free_keys = {key.lower() for key in _carried(reader.metadata)} - _USUAL_TAGS
    # The boxes for 360° and stereo video count as unofficial.
    return {"strict": "unofficial"} | ({"movflags": "use_metadata_tags"} if free_keys else {})


def add_streams(
    reader: Any, writer: Any, video: Any, options: VideoOptions, add_encoder: Callable[[], tuple[Any, list[str]]]
) -> tuple[dict[int, Any], list[str]]:
    """The new streams by the old ones' indices and in their order, and the names of what has no place."""
    outputs, left_out = {}, ["XMP"] * ("xmp" in reader.metadata)
    for stream in reader.streams:
        if stream is video:
            outputs[stream.index], lost = add_encoder()
            left_out += lost
        # Drones write their position into subtitles.
        elif stream.type == "audio" or not (options.strip_metadata or _is_rebuilt(stream)):
            if copy := _copied(stream, writer):
                outputs[stream.index] = copy
            elif stream.disposition & Disposition.attached_pic:
                left_out.append("the cover picture")
            else:
                left_out.append(f"the {stream.type} track {stream.metadata.get('handler_name') or stream.index}")
    for index, output in outputs.items():
        output.disposition = reader.streams[index].disposition
        found = reader.streams[index].metadata
        output.metadata.update(_carried(found, options) if not options.strip_metadata else _language(found))
    if not options.strip_metadata:
        writer.metadata.update(_carried(reader.metadata, options))
        if chapters := _chapters(reader, options):
            writer.set_chapters(chapters)
    return outputs, left_out


def tags(container: Any) -> set[str]:
    """The names of its tags and of its streams', and "chapters" if it has any."""
    found = [container.metadata, *(stream.metadata for stream in container.streams)]
    names = {key.lower() for each in found for key, value in _carried(each).items() if value != "und"}
    return names - {"handler_name"} | ({"chapters"} if container.chapters() else set())


def missing_tags(wanted: set[str], path: Path) -> list[str]:
    with opened(path) as written:
        missing = sorted(wanted - tags(written))
    return [f"the tags {listing(missing)}"] * bool(missing)


def _is_rebuilt(stream: Any) -> bool:
    """The muxer makes the tracks for timecode and chapters anew."""
    return stream.type == "data" and ("timecode" in stream.metadata or stream.discard == Discard.all)


def _copied(stream: Any, writer: Any) -> Any:
    kind, is_mp4 = stream.type, writer.format.name in ("mp4", "mov", "ipod")
    carriable = {
        "video": stream.disposition & Disposition.attached_pic and writer.format.name in ("mp4", "ipod"),
        # FFmpeg describes no other kind of data track well enough for a player to read it again.
        "data": is_mp4 and "GoPro MET" in stream.metadata.get("handler_name", ""),
        "attachment": writer.format.name == "matroska",
    }
    if not carriable.get(kind, stream.codec_context is not None):
        return None
    try:
        return writer.add_stream_from_template(stream, opaque=True)
    except ValueError:
        raise Unsupported(f"has a track of {kind} that the output's format cannot hold; keep its extension") from None


def _carried(found: dict[str, str], options: VideoOptions | None = None) -> dict[str, str]:
    untrue = _OWN_TAGS | ({"timecode"} if options and options.start else set())
    return {
        k: v for k, v in found.items() if k.lower().removesuffix("-eng") not in untrue and not k.startswith("_STAT")
    }


def _language(found: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in found.items() if key == "language"}


def _chapters(reader: Any, options: VideoOptions) -> list[dict[str, Any]]:
    chapters = []
    for chapter in reader.chapters():
        first = round(options.start / chapter["time_base"])
        last = min(chapter["end"], round(options.end / chapter["time_base"])) if options.end else chapter["end"]
        if not options.is_excerpt or last > max(first, chapter["start"]):
            chapters.append(chapter | {"start": max(0, chapter["start"] - first), "end": last - first})
    return chapters
