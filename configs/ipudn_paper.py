"""IPUDN as its paper describes it, where that differs from the authors' code.

    jaxhaze train ipudn_paper --data NR-haze --workdir DIR

Cost: as `ipudn`. This schedule has not been run with jaxhaze.
"""

from ml_collections import ConfigDict

import jaxhaze


def get_config() -> ConfigDict:
    config = jaxhaze.get_config("ipudn")
    config.model.activation = "relu"
    config.perceptual.layers = ("relu2_2",)
    config.stages.loop.losses = dict(image_l1=1.0, image_perceptual_l1=0.8)
    return config
