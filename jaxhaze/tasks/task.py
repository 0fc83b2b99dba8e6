"""What a task provides."""

import abc
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

import flax.linen as nn
from jaxtyping import Array

from jaxhaze import losses
from jaxhaze.arrays import Features, Pixels, Scalar, Scores
from jaxhaze.data.records import Arrays, Record
from jaxhaze.inference.loaded import Loaded

if TYPE_CHECKING:
    import grain

    from jaxhaze.data.pipeline import DataSettings

Batch: TypeAlias = Mapping[str, Array]

#: One picture's scores, or a set's. Most values are numbers; curves and steps are lists.
Row: TypeAlias = dict[str, Any]


class Critics(NamedTuple):
    """The networks that some terms consult: a frozen VGG's `features`, and the `discriminator`."""

    features: losses.Extractor
    discriminator: Callable[[Features], Features]


class Term(NamedTuple):
    """One term of an objective.

    Attributes:
        loss: A function of the model's result, the batch and the `Critics`, which gives one number.
        labels: The entries of the batch that it reads besides `hazy` and `clear`. Without them it is left out.
    """

    loss: Callable[[Any, Batch, Critics], Scalar]
    labels: tuple[str, ...] = ()


class Game(NamedTuple):
    """What a GAN is played with: a network, and what it is shown of the truth and of a result."""

    discriminator: nn.Module
    channels: int
    real: Callable[[Batch], Features]
    fake: Callable[[Any], Features]


class Criterion(NamedTuple):
    """A score that a stage can be judged by."""

    higher_is_better: bool
    #: What the data must know. Only criteria that need nothing of the haze are scored on whole pictures.
    label: str | None = None


class Task(abc.ABC):
    model: ClassVar[type[Loaded]]
    #: For messages: what it trains on.
    trains_on: ClassVar[str]
    #: The ways in which it may be scored, the default first, each with its description.
    protocols: ClassVar[Mapping[str, str]]

    #: Whether its input can be scored as if it were a result.
    has_input_baseline: ClassVar[bool] = False

    # Training

    @abc.abstractmethod
    def trainable(self, records: Sequence[Record]) -> list[Record]:
        """The records with all that examples are made from, or none if they cannot be trained on."""

    @abc.abstractmethod
    def examples(self, records: Sequence[Record], settings: "DataSettings", size: int, seed: int) -> "grain.MapDataset":
        """An endless stream of what hosts send to their devices."""

    def finish(self, batch: Batch) -> Batch:
        """On the device: from what was sent to what the model and the losses read."""
        return batch

    @abc.abstractmethod
    def term(self, name: str) -> Term | None: ...

    def game(self, width: int) -> Game:
        """For a task that has the term `adversarial`."""
        raise NotImplementedError

    @abc.abstractmethod
    def criteria(self) -> Mapping[str, Criterion]:
        """The usual one first."""

    @abc.abstractmethod
    def judge(self, result: Any, batch: Batch, criterion: str) -> tuple[dict[str, Scores], dict[str, Features]]:
        """Each crop's scores, and titled pictures of it."""

    @abc.abstractmethod
    def validate(self, prediction: Pixels, arrays: Arrays) -> dict[str, float]:
        """The criteria for one whole picture."""

    # Evaluation

    @abc.abstractmethod
    def scorable(self, records: Sequence[Record], source: str) -> list[Record]:
        """Raises if there are none."""

    def under_protocol(self, arrays: Arrays, protocol: str) -> Arrays:
        return arrays

    def model_settings(self, protocol: str) -> Mapping[str, Any]:
        """For the models that have all of these settings."""
        return {}

    @abc.abstractmethod
    def predict(self, model: Any, arrays: Arrays) -> Pixels:
        """What the model's command would save, in 8 bits."""

    @abc.abstractmethod
    def read_prediction(self, path: Path, arrays: Arrays, protocol: str) -> Pixels:
        """`arrays` are as read, and the result is under the protocol."""

    @abc.abstractmethod
    def score(self, prediction: Pixels, arrays: Arrays, protocol: str, model: Any = None) -> Row: ...

    @abc.abstractmethod
    def summarise(self, rows: Sequence[Row]) -> Row: ...

    @abc.abstractmethod
    def of_image(self, row: Row, protocol: str) -> Row:
        """What is listed for one picture."""

    def method(self, records: Sequence[Record], protocol: str) -> str:
        """How these records are scored, in words."""
        return self.protocols[protocol]

    @abc.abstractmethod
    def pictures(self, arrays: Arrays) -> tuple[Pixels, Pixels | None]:
        """The input, and the truth if there is one."""

    # Making data sets

    @abc.abstractmethod
    def synthesize(self, records: Sequence[Record], request: "Synthesis") -> int:
        """Returns the number of examples written."""


class Synthesis(NamedTuple):
    scenes: Path
    output: Path
    recipe: str | None
    settings: Mapping[str, Any]
    copies: int
    seed: int
    overwrite: bool
