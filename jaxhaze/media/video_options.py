"""What a user may ask of a video's result. This needs no PyAV, so that it is checked before any work starts."""

import dataclasses
import math

from jaxhaze.errors import JaxhazeError

#: The codecs that can be written, and FFmpeg's encoder for each.
ENCODERS = {
    "h264": "libx264",
    "hevc": "libx265",
    "av1": "libsvtav1",
    "vp9": "libvpx-vp9",
    "vp8": "libvpx",
    "prores": "prores_ks",
    **{name: name for name in ("dnxhd", "ffv1", "mjpeg", "mpeg2video", "mpeg4")},
}


@dataclasses.dataclass(frozen=True)
class VideoOptions:
    #: By default the source's.
    codec: str | None = None
    quality: int | None = None
    strip_metadata: bool = False
    #: In seconds from the video's start.
    start: float = 0.0
    end: float | None = None

    def __post_init__(self) -> None:
        if self.codec and self.codec not in ENCODERS:
            raise JaxhazeError(f"cannot write {self.codec}; the codecs are {', '.join(ENCODERS)}")
        if not 0 <= self.start < (math.inf if self.end is None else self.end):
            raise JaxhazeError("a range of time must start at 0 or later, and end after it starts")

    @property
    def is_excerpt(self) -> bool:
        return bool(self.start or self.end)
