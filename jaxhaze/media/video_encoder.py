"""Setting up an encoder whose result is like its source: in codec, chroma, depth, colour and about in quality."""

from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.codec.context import Flags
from av.video.reformatter import ChromaLocation, ColorRange

from jaxhaze.media.photo import Unsupported
from jaxhaze.media.video_options import ENCODERS, VideoOptions
from jaxhaze.media.video_streams import side_data

_QUALITY = 85

# Each encoder's rate factor at a quality of 1, of 85 and of 100.
_RATE_FACTORS = {"h264": (45, 17, 1), "hevc": (45, 18, 1), "av1": (63, 22, 1), "vp9": (63, 20, 1), "vp8": (63, 8, 4)}
_QUANTISERS = (31, 2, 1)
_SPEEDS = {
    "h264": {"preset": "veryfast"},
    "hevc": {"preset": "veryfast"},
    "av1": {"preset": "9"},
    "vp9": {"deadline": "good", "cpu-used": "5", "row-mt": "1"},
    "vp8": {"deadline": "good", "cpu-used": "4", "b": "100M", "auto-alt-ref": "0"},
}
_PRORES_PROFILES = ("Proxy", "LT", "Standard", "HQ", "4444", "XQ")
COLOUR_TAGS = ("colorspace", "color_range", "color_primaries", "color_trc")
_UNKNOWN_LEVEL = -99
# The codes of ITU-T H.273 for matrices. BT.2020's primaries have the same code as its matrix.
BT709, UNSPECIFIED, _BT601, _BT2020 = 1, 2, 5, 9
_IN_MPEG_TS = ("h264", "hevc", "mpeg2video", "mpeg4")
_WITHOUT_FIELDS = ("hevc", "av1", "vp9", "vp8")

# Side data that only a stream of the source's own codec inherits, and that which none does.
_OF_THE_STREAM = {
    "SPHERICAL": "the 360° projection",
    "STEREO3D": "the stereo layout",
    "ICC_PROFILE": "the colour profile",
}
_OF_THE_STREAM |= {"AMBIENT_VIEWING_ENVIRONMENT": "the ambient viewing environment"}
_OF_HDR10 = {"MASTERING_DISPLAY_METADATA": "the mastering display", "CONTENT_LIGHT_LEVEL": "the light levels"}
_OF_EACH_FRAME = {"DOVI_METADATA": "Dolby Vision", "DYNAMIC_HDR_PLUS": "HDR10+", "DYNAMIC_HDR_VIVID": "HDR Vivid"}


def add_encoder(
    writer: Any, video: Any, frame: Any, shape: tuple[int, ...], options: VideoOptions
) -> tuple[Any, list[str]]:
    """For pictures of `shape`. Also returns the names of what the new stream lacks."""
    source, rate = video.codec_context, video.guessed_rate or Fraction(25)
    codec = _codec(writer, source.codec.canonical_name, options)
    if frame.rotation and writer.format.name in ("mpegts", "avi") and writer.format.name != video.container.format.name:
        raise Unsupported("has a rotation that the output's format cannot hold; keep its extension")
    # Only a template brings side data along. Dolby Vision's would promise what the new frames lack.
    is_twin = (
        codec == source.name and shape[:2] == (frame.height, frame.width) and "DOVI_METADATA" not in side_data(frame)
    )
    if is_twin:
        stream = writer.add_stream_from_template(video, opaque=False)
        context = stream.codec_context
        context.extradata, context.bit_rate, context.level, context.framerate = None, 0, _UNKNOWN_LEVEL, rate
        context.flags = Flags.global_header if writer.format.flags & av.format.Flags.global_header.value else 0
    else:
        stream = writer.add_stream(ENCODERS[codec], rate)
        context = stream.codec_context
        if matrix := side_data(frame).get("DISPLAYMATRIX"):
            stream.set_display_matrix(np.frombuffer(matrix, np.int32).tolist())
    context.height, context.width = shape[:2]
    context.pix_fmt = _layout(context.codec, frame, shape)
    # MPEG-2 and MPEG-4 have no fine time bases.
    stream.time_base = context.time_base = 1 / rate if codec.startswith("mpeg") else video.time_base
    if video.sample_aspect_ratio:
        context.sample_aspect_ratio = video.sample_aspect_ratio
    for tag in COLOUR_TAGS:
        setattr(context, tag, getattr(frame, tag))
    if not context.format.is_rgb:
        context.colorspace = _output_matrix(codec, writer.format.name, frame)
        context.color_range = _output_range(codec, writer.format.name, frame)
        context.chroma_sample_location = _output_siting(codec, source.codec.canonical_name, frame)
    context.field_order = source.field_order
    if frame.interlaced_frame:
        context.flags |= Flags.interlaced_dct | Flags.interlaced_me if codec != "mjpeg" else 0
    if codec == "hevc" and writer.format.name in ("mp4", "mov", "ipod"):
        context.codec_tag = source.codec_tag if source.codec_tag == "hev1" else "hvc1"  # Apple's players need hvc1
    if writer.format.name == "avi":  # it has no times for frames that are stored out of order
        context.max_b_frames = 0
        if is_twin and video.container.format.name == "avi" and source.codec_tag.isprintable():
            context.codec_tag = source.codec_tag
    context.thread_count, context.thread_type = 0, "AUTO"
    context.options = _SPEEDS.get(codec, {}) | _quality(codec, source, context, options) | _hdr(codec, frame)
    try:
        context.open()
    except av.FFmpegError:
        picture = f"{shape[1]}×{shape[0]} in {context.pix_fmt} at {float(rate):g} frames a second"
        raise Unsupported(f"cannot become {codec}, which does not take {picture}; choose another --codec") from None
    return stream, _lost(codec, frame, context, is_twin)


def chroma_siting(frame: Any) -> int:
    """Returns where a frame's chroma samples lie. Video that does not say has them on the left, as MPEG does."""
    return frame.chroma_location or ChromaLocation.LEFT


def _output_matrix(codec: str, container: str, frame: Any) -> int:
    """Returns the source's matrix if the result can state it, and otherwise the one that players will assume."""
    if codec in ("mjpeg", "vp8"):
        return _BT601
    if codec == "dnxhd":
        return BT709
    # These two leave it to the container. AVI and MPEG-TS have no colour tags, and MP4 has all three or none.
    is_complete = UNSPECIFIED not in (frame.color_primaries, frame.color_trc)
    has_tags = container == "matroska" or (is_complete and container not in ("avi", "mpegts"))
    if codec in ("mpeg4", "ffv1") and not has_tags:
        return UNSPECIFIED
    if frame.format.is_rgb:
        return _BT2020 if frame.color_primaries == _BT2020 else BT709
    return frame.colorspace


def _output_range(codec: str, container: str, frame: Any) -> int:
    """Returns the source's range if the result can state it. Players take all else for limited, except JPEG."""
    if codec == "mjpeg":
        return ColorRange.JPEG
    can_state = codec in ("h264", "hevc", "av1", "vp9") or (codec == "ffv1" and container == "matroska")
    if frame.format.is_rgb or (frame.color_range == ColorRange.JPEG and not can_state):
        return ColorRange.MPEG
    return frame.color_range


def _output_siting(codec: str, source_codec: str, frame: Any) -> int:
    if codec == "mjpeg":
        return ChromaLocation.CENTER
    if codec in ("h264", "hevc", source_codec):
        return chroma_siting(frame)
    return ChromaLocation.LEFT


def _lost(codec: str, frame: Any, context: Any, is_twin: bool) -> list[str]:
    names = _OF_EACH_FRAME | ({} if is_twin else _OF_THE_STREAM | ({} if codec in ("h264", "hevc") else _OF_HDR10))
    lost = [names[kind] for kind in side_data(frame) if kind in names]
    if (bits := context.format.components[0].bits) < frame.format.components[0].bits:
        lost.append(f"the bits past {bits}")
    return lost + ["the field order"] * (frame.interlaced_frame and codec in _WITHOUT_FIELDS)


def is_deep(frame: Any) -> bool:
    return frame.format.components[0].bits > 8


def _codec(writer: Any, source: str, options: VideoOptions) -> str:
    wanted = [options.codec] if options.codec else [source, "h264", "vp9"]
    for codec in wanted:
        if codec in ENCODERS and (
            codec in _IN_MPEG_TS if writer.format.name == "mpegts" else ENCODERS[codec] in writer.supported_codecs
        ):
            return codec
    raise Unsupported(f"cannot become {wanted[0]} in the output's format, {writer.format.name}; choose another ending")


def _layout(codec: Any, frame: Any, shape: tuple[int, ...]) -> str:
    """The source's pixel format, or the nearest that loses nothing, or else the nearest."""
    source, even = frame.format, not (shape[0] % 2 or shape[1] % 2)

    def traits(layout: Any) -> np.ndarray:
        colours = sum(not component.is_alpha for component in layout.components)
        alpha = any(component.is_alpha for component in layout.components)
        return np.array([colours, alpha, layout.components[0].bits, layout.chroma_width(4), layout.chroma_height(4)])

    def cost(layout: Any) -> tuple[Any, ...]:
        gain = traits(layout) - traits(source)
        unusable = not even and "26" in codec.name and min(traits(layout)[3:]) < 4
        return (
            unusable,
            layout.name != source.name,
            *(-gain).clip(0),
            layout.is_rgb != source.is_rgb,
            gain.clip(0).sum(),
        )

    layout = min(codec.video_formats, key=cost)
    if traits(source)[1] > traits(layout)[1]:
        raise Unsupported("has transparency, which that codec cannot keep; use --codec prores or ffv1")
    return layout.name


def _quality(codec: str, source: Any, context: Any, options: VideoOptions) -> dict[str, str]:
    def scaled(points: tuple[int, int, int]) -> str:
        return str(round(np.interp(options.quality or _QUALITY, (1, _QUALITY, 100), points)))

    if codec == "prores":
        is_known = source.name == codec and source.profile in _PRORES_PROFILES
        profile = source.profile if is_known else "4444" if "444" in context.pix_fmt else "HQ"
        return {"profile": str(_PRORES_PROFILES.index(profile))}
    if codec == "dnxhd":
        usual = "DNXHR 444" if "422" not in context.pix_fmt else "DNXHR HQX" if "10" in context.pix_fmt else "DNXHR HQ"
        profile = source.profile if (source.profile or "").startswith("DNXHR") else usual
        return {"profile": profile.lower().replace(" ", "_")}
    if codec == "ffv1":
        return {}
    if codec not in _RATE_FACTORS:
        return {"qmin": scaled(_QUANTISERS), "qmax": scaled(_QUANTISERS)}
    settings = {"crf": scaled(_RATE_FACTORS[codec])} | ({"b": "0"} if codec == "vp9" else {})
    if codec in ("h264", "hevc") and source.bit_rate and not options.quality:
        # Dehazing adds detail, so the rate may rise. Far beyond this it would code the source's own artefacts.
        most = min(max(3 * source.bit_rate, 2_000_000), 800_000_000)
        settings |= {"maxrate": str(most), "bufsize": str(2 * most)}
    return settings


def _hdr(codec: str, frame: Any) -> dict[str, str]:
    """The mastering display and the light levels, which these codecs repeat within the stream."""
    found, parameters = side_data(frame), ["log-level=none"] if codec == "hevc" else []
    display, levels = {"hevc": ("master-display", "max-cll"), "h264": ("mastering-display", "cll")}.get(
        codec, (None, None)
    )
    if display and (data := found.get("MASTERING_DISPLAY_METADATA")):
        fractions = np.frombuffer(data, np.int32, 20).reshape(10, 2)
        units = fractions[:, 0] / fractions[:, 1].clip(1) * ([50_000] * 8 + [10_000] * 2)
        layout = "G({2},{3})B({4},{5})R({0},{1})WP({6},{7})L({9},{8})"
        parameters.append(f"{display}={layout.format(*map(round, units))}")
    if levels and (data := found.get("CONTENT_LIGHT_LEVEL")):
        parameters.append("{}={},{}".format(levels, *np.frombuffer(data, np.uint32, 2)))
    return {f"{ENCODERS[codec].removeprefix('lib')}-params": ":".join(parameters)} if parameters else {}
