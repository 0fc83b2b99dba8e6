"""Adapts the default model to your own hazy and clear pairs, or to hazy photos with disparity.

    jaxhaze train finetune --data PICTURES --workdir DIR

Cost: about five minutes on two CPU cores.
"""

from ml_collections import ConfigDict

import jaxhaze


def get_config() -> ConfigDict:
    config = jaxhaze.get_config("ipudn_lite")
    config.init = "ipudn_lite"
    config.data.validation_crops = 32
    config.data.threads = 4
    config.save_every = 200
    config.stages.main.update(steps=600, batch=8, validations=6)
    config.stages.main.learns = dict(all=3e-4, encoder=0)
    config.stages.main.losses = dict(image_l1=1.0)
    config.stages.main.optimizer.update(name="adam", warmup=0.05, hold=0.0, weight_decay=0.0, average=0.995)
    return config
