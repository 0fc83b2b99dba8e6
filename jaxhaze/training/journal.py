"""What a run reports: a progress bar, a JSONL log and TensorBoard events."""

import json
import logging
import time
from collections.abc import Mapping

from etils import epath
from tensorboardX import SummaryWriter
from tqdm.auto import tqdm

from jaxhaze.arrays import Pixels
from jaxhaze.media.files import is_remote, require_space
from jaxhaze.training.workdir import publish

logger = logging.getLogger(__name__)


class Journal:
    """Reports nothing. Hosts other than the first use it as it is."""

    def advance(self, stage: str, examples: int, waited: float) -> None:
        """Counts one step, which spent `waited` seconds waiting for its input."""

    def training(self, step: int, stage: str, values: Mapping[str, float]) -> None: ...

    def validation(self, step: int, stage: str, scores: Mapping[str, float], sheet: Pixels) -> None: ...

    def flush(self) -> None: ...

    def close(self) -> None: ...


class FolderJournal(Journal):
    def __init__(self, folder: epath.Path, first_step: int, last_step: int) -> None:
        self._path, self._last_step = folder / "log.jsonl", last_step
        # Steps after the last save are about to be taken again.
        lines = self._path.read_text().splitlines(keepends=True) if first_step and self._path.exists() else []
        self._lines = [line for line in lines if line.endswith("\n") and json.loads(line)["step"] <= first_step]
        publish(self._path, "".join(self._lines).encode())
        require_space(folder)
        self._board = SummaryWriter(str(folder / "tensorboard"), purge_step=first_step + 1 if first_step else 0)
        self._bar = tqdm(initial=first_step, total=last_step, unit="step", disable=None, dynamic_ncols=True)
        self._start_interval()

    def advance(self, stage: str, examples: int, waited: float) -> None:
        self._steps += 1
        self._examples += examples
        self._waited += waited
        self._bar.set_description(stage, refresh=False)
        self._bar.update()

    def training(self, step: int, stage: str, values: Mapping[str, float]) -> None:
        seconds = time.perf_counter() - self._since
        pace = {
            "images_per_second": self._examples / seconds,
            "input_wait": self._waited / seconds,
            "seconds_left": (self._last_step - step) * seconds / self._steps,
        }
        self._write(step, stage, "training", {**values, **pace})
        self._bar.set_postfix(loss=f"{values['loss']:.4f}", refresh=False)
        if self._bar.disable:
            left = tqdm.format_interval(pace["seconds_left"])
            logger.info("%s, step %d of %d: loss %.4f, %s left", stage, step, self._last_step, values["loss"], left)

    def validation(self, step: int, stage: str, scores: Mapping[str, float], sheet: Pixels) -> None:
        require_space(self._path.parent, sheet.size)
        self._board.add_image(f"{stage}/pictures", sheet, step, dataformats="HWC")
        self._write(step, stage, "validation", scores)
        logger.info("%s, step %d: validation %s", stage, step, ", ".join(f"{k} {v:.4g}" for k, v in scores.items()))

    def flush(self) -> None:
        self._board.flush()
        if is_remote(self._path):
            publish(self._path, "".join(self._lines).encode())

    def close(self) -> None:
        self.flush()
        self._bar.close()
        self._board.close()

    def _write(self, step: int, stage: str, kind: str, values: Mapping[str, float]) -> None:
        require_space(self._path.parent)
        for name, value in values.items():
            self._board.add_scalar(f"{stage}/{kind}/{name}", value, step)
        line = json.dumps({"step": step, "stage": stage, "kind": kind, **values}) + "\n"
        if is_remote(self._path):  # buckets cannot append
            self._lines.append(line)
        else:
            with self._path.open("a") as log:
                log.write(line)
        self._start_interval()

    def _start_interval(self) -> None:
        self._since = time.perf_counter()
        self._steps: int = 0
        self._examples: int = 0
        self._waited: float = 0
