"""What a config may say. Every key is checked before any work starts."""

from typing import Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from jaxhaze.data.augment import Augmentation
from jaxhaze.data.haze import Atmosphere
from jaxhaze.data.pipeline import DataSettings
from jaxhaze.settings import Settings
from jaxhaze.training.optimizers import OptimizerSettings


class Adversary(Settings):
    """A second player, which learns to tell true pairs of transmission and image from the model's."""

    width: PositiveInt = 64
    rate: PositiveFloat = 2e-4
    optimizer: OptimizerSettings = OptimizerSettings()


class Patches(Settings):
    """A stage's `patches`: the model estimates on each whole example, but restores only patches of it."""

    #: The side of each patch.
    size: PositiveInt
    #: How many are taken from each example.
    count: PositiveInt = 1
    #: Whether they are restored from the true transmission and light, in place of the model's estimates.
    true_haze: bool = False


class Stage(Settings):
    """One entry of a config's `stages`."""

    #: The number of updates.
    steps: PositiveInt
    #: Examples in one update, over all hosts and devices.
    batch: PositiveInt
    #: The passes in which a batch is taken, to save memory. BatchNorm sees one pass at a time.
    accumulate: PositiveInt = 1
    #: The side of the square crops.
    size: int = Field(ge=16)
    #: If set, the losses see only patches of each crop. See `Patches`.
    patches: Patches | None = None
    #: Replaces `data.haze` for this stage.
    haze: dict[str, Atmosphere] | None = None
    #: Replaces `data.augment` for this stage.
    augment: Augmentation | None = None
    #: The peak learning rate of each part of the model that learns. "all" covers those not named; 0 freezes.
    learns: dict[str, NonNegativeFloat] = Field(min_length=1)
    #: The weight of each term of the objective.
    losses: dict[str, NonNegativeFloat]
    #: See `OptimizerSettings`.
    optimizer: OptimizerSettings = OptimizerSettings()
    #: False runs the learning parts as at inference, with stored statistics and no dropout.
    batch_statistics: bool = True
    #: The `width`, `rate` and `optimizer` of the discriminator for the `adversarial` loss.
    adversary: Adversary | None = None
    #: If above 0, each batch is also learned with its picture moved this far to raise the loss (FGSM).
    perturbation: float = Field(default=0.0, ge=0, le=1)
    #: Its score: `psnr`, `ssim`, `transmission_ssim`, `light_mse`, `mask_mae` or a registered metric.
    metric: str = "psnr"
    #: How many times it is validated after its start.
    validations: PositiveInt = 10
    #: Which weights go on to the next stage: the `last`, or the `best` by `metric`.
    keep: Literal["last", "best"] = "last"

    @field_validator("losses")
    @classmethod
    def _without_zeros(cls, losses: dict[str, float]) -> dict[str, float]:
        if not any(losses.values()):
            raise ValueError("needs a term with a weight above zero")
        return {name: weight for name, weight in losses.items() if weight}

    @model_validator(mode="after")
    def _has_both_players(self) -> Self:
        if "adversarial" in self.losses and not self.adversary:
            raise ValueError("the adversarial term needs an `adversary`")
        return self

    @model_validator(mode="after")
    def _patches_fit(self) -> Self:
        if self.patches and self.patches.size > self.size:
            raise ValueError(f"patches of {self.patches.size} pixels do not fit in crops of {self.size}")
        return self


class Perceptual(Settings):
    """The frozen VGG behind the perceptual terms: a name on huggingface.co, or a file."""

    weights: str
    layers: tuple[str, ...] = Field(min_length=1)


class Config(Settings):
    """A config's top level."""

    #: The model's `name`, and its settings.
    model: dict[str, Any]
    #: See `DataSettings`.
    data: DataSettings = DataSettings()
    #: The stages to run, in order.
    recipe: tuple[str, ...] = Field(min_length=1)
    #: Each stage by its name. See `Stage`.
    stages: dict[str, Stage]
    #: Decides the starting weights, the examples and dropout.
    seed: NonNegativeInt = 0
    #: Weights to start from, unless the run is given others.
    init: str | None = None
    #: The parts to take from them, such as `light` or `transmission/encoder`. By default, all that fit and are trained.
    init_parts: tuple[str, ...] | None = None
    #: How parts that are not taken from `init` start, if not at random: `pointwise` or `extremes` for each.
    starts: dict[str, Literal["pointwise", "extremes"]] = Field(default={})
    #: If set, every stage takes this many examples on each device in a pass, and its steps and rates follow.
    device_batch: PositiveInt | None = None
    #: ImageNet weights for the model's encoder: a name on huggingface.co, a file, or a bundled model.
    encoder: str | None = None
    #: The `weights` and `layers` of the VGG behind the perceptual losses.
    perceptual: Perceptual | None = None
    #: What the networks compute in. Weights, physics and losses stay in float32.
    dtype: Literal["float32", "bfloat16"] = "float32"
    #: Whether a loop recomputes its activations for the gradient, to save memory.
    remat: bool = False
    #: Steps between entries in the log.
    log_every: PositiveInt = 50
    #: Steps between checkpoints.
    save_every: PositiveInt = 500

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if unknown := [name for name in self.recipe if name not in self.stages]:
            raise ValueError(f"the recipe names {', '.join(unknown)}, but the stages are {', '.join(self.stages)}")
        if len(set(self.recipe)) < len(self.recipe):
            raise ValueError("the recipe names a stage twice")
        if self.needs_perceptual and not self.perceptual:
            raise ValueError("a perceptual term needs the `perceptual` section")
        return self

    def data_for(self, stage: Stage) -> DataSettings:
        return self.data.model_copy(
            update={"haze": stage.haze or self.data.haze, "augment": stage.augment or self.data.augment}
        )

    @property
    def needs_perceptual(self) -> bool:
        return any("perceptual" in term for name in self.recipe for term in self.stages[name].losses)
