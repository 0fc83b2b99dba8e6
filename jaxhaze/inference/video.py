"""Dehazing a video, frame by frame but without flicker."""

from collections.abc import Callable
from pathlib import Path

from jaxhaze.arrays import Pixels
from jaxhaze.errors import JaxhazeError
from jaxhaze.inference.model import Model
from jaxhaze.inference.steady import Steadier


def frame_dehazer(model: Model, strength: float = 1.0) -> Callable[[Pixels, float], Pixels]:
    """A function to call on each frame in turn, with the seconds since the frame before."""
    steady, engine = Steadier(), model.engine

    def dehaze(frame: Pixels, seconds: float) -> Pixels:
        small = engine.small_copy(frame)
        return engine.restore(frame, steady(small, engine.estimate(small), seconds), strength).image

    return dehaze


def dehaze_video(source: Path, target: Path, model: Model, strength: float) -> None:
    try:
        from jaxhaze.media.video import map_frames
    except ModuleNotFoundError as error:
        if error.name != "av":
            raise
        raise JaxhazeError(f"{source} is a video, which needs the video extra: pip install av") from None
    map_frames(source, target, frame_dehazer(model, float(strength)))
