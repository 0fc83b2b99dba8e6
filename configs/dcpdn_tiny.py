"""A toy DCPDN through all its stages, for tests and for trying ideas. It downloads nothing.

    jaxhaze train dcpdn_tiny --data SCENES --workdir DIR

Cost: about a minute on a CPU.
"""

from ml_collections import ConfigDict

import jaxhaze


def get_config() -> ConfigDict:
    config = jaxhaze.get_config("dcpdn_short")
    config.model.update(dense_layers=(1, 1, 1), growth=4, light_width=2, light_size=256, statistics="batch")
    config.encoder = config.perceptual = None
    config.data.validation_crops = 32
    config.stages.joint.adversary.width = 4
    for name in ("transmission", "joint"):
        config.stages[name].losses.transmission_perceptual_l1 = 0.0
    for name, steps, learns in (
        ("transmission", 40, dict(transmission=1e-2)),
        ("light", 20, dict(light=5e-2)),
        ("refinement", 80, dict(refinement=1e-2)),
        ("joint", 4, dict(all=5e-4)),
    ):
        config.stages[name].update(steps=steps, batch=2, size=32)
        config.stages[name].learns = learns
    return config
