"""The bundled IPUDN's recipe at a larger scale, for about 20 minutes of one H100 with 16 CPU cores.

    jaxhaze train ipudn_h100 --data SCENES --workdir DIR

Cost: an estimate, from 3,000 images a second for each estimator and 600 for the loop. It has not been run on a GPU.
"""

from ml_collections import ConfigDict

import jaxhaze


def get_config() -> ConfigDict:
    config = jaxhaze.get_config("ipudn_bundled")
    config.update(dtype="bfloat16", log_every=100, save_every=2_000)
    config.model.size = 128
    config.data.validation_crops = 256
    config.stages.statistics.update(batch=64, size=128)
    config.stages.transmission.update(steps=12_000, batch=64, size=128)
    config.stages.light.update(steps=6_000, batch=64, size=128)
    config.stages.loop.update(steps=8_000, batch=16, size=256)
    config.stages.joint.update(steps=2_000, batch=16, size=256)
    config.stages.loop.patches.size = 96
    config.stages.joint.patches.size = 96
    return config
