"""A comparison as one HTML page that needs no other file and no network."""

import base64
import html
import io
import json
import math
import shutil
import string
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from jaxhaze.arrays import Pixels
from jaxhaze.evaluation.columns import columns_of
from jaxhaze.evaluation.results import Comparison
from jaxhaze.media.atomic import atomically
from jaxhaze.media.files import PathName
from jaxhaze.media.pixels import to_stored

# The pixels in all of a page's pictures, which keeps it near 40 MB, and the least and most in one picture.
_BUDGET, _FEWEST, _MOST = 180_000_000, 160 * 160, 1600 * 1200

_HERE = Path(__file__).parent


class Report:
    """Pictures wait in a temporary file, so memory does not grow with their number."""

    def __init__(self, pictures: int) -> None:
        self._pixels = min(max(_BUDGET // pictures, _FEWEST), _MOST)
        self._pictures, self._count = tempfile.TemporaryFile(), 0  # noqa: SIM115
        self._rows: dict[str, list[dict[str, Any]]] = {}

    def stored(self, pixels: Pixels) -> int:
        """The picture's number on the page."""
        image = Image.fromarray(np.broadcast_to(to_stored(pixels, np.uint8), (*pixels.shape[:2], 3)))
        scale = math.sqrt(self._pixels / (image.width * image.height))
        image.thumbnail((math.ceil(scale * image.width), math.ceil(scale * image.height)), Image.Resampling.LANCZOS)
        image.save(file := io.BytesIO(), "jpeg", quality=85)
        self._count += 1
        self._pictures.write(
            b'<script type="text/plain" id="p%d">%b</script>\n' % (self._count, base64.b64encode(file.getvalue()))
        )
        return self._count

    def add(self, set_name: str, name: str, source: Pixels, truth: Pixels | None, results: Sequence[int]) -> None:
        """`results` are `stored` already, one for each method."""
        pictures = {"input": self.stored(source), "truth": None if truth is None else self.stored(truth)}
        row = {"name": name, "aspect": source.shape[1] / source.shape[0], **pictures, "results": results}
        self._rows.setdefault(set_name, []).append(row)

    def write(self, path: Path, comparison: Comparison, like: Sequence[PathName] = (), overwrite: bool = True) -> None:
        """The page shows the pictures in `like`, so it is as private as they are."""
        from jaxhaze.evaluation.report.charts import charts

        notes = dict.fromkeys(f"Protocol {result.protocol}: {result.method}." for result in comparison.results)
        figures = (
            f'<img alt="{html.escape(title)}" src="data:image/svg+xml;base64,{base64.b64encode(svg).decode()}">'
            for title, svg in charts(comparison)
        )
        page = string.Template((_HERE / "page.html").read_text("utf-8")).substitute(
            style=(_HERE / "page.css").read_text("utf-8"),
            table=comparison.table("html"),
            notes="".join(f"<p>{html.escape(note)}</p>" for note in (*notes, *comparison.notes)),
            charts="".join(figures),
            # No name can then end the script or open a comment.
            sets=json.dumps([self._set(name, comparison) for name in self._rows]).replace("<", "\\u003c"),
            script=(_HERE / "page.js").read_text("utf-8"),
        )
        with atomically(path, like, overwrite) as partial, partial.open("wb") as file:
            file.write(page.encode(errors="replace"))
            self._pictures.seek(0)
            shutil.copyfileobj(self._pictures, file)

    def close(self) -> None:
        self._pictures.close()

    def _set(self, name: str, comparison: Comparison) -> dict[str, Any]:
        results = [result for result in comparison.results if result.set == name]
        columns = columns_of([image for result in results for image in result.images])
        rows = [
            row | {"scores": [[_finite(image.get(column.key)) for column in columns] for image in images]}
            for row, *images in zip(self._rows[name], *(result.images for result in results), strict=True)
        ]
        methods = [result.model for result in results]
        return {"name": name, "methods": methods, "columns": [column._asdict() for column in columns], "rows": rows}


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
