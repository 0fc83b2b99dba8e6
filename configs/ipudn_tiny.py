"""A toy IPUDN through all four stages, for tests and for trying ideas. It downloads nothing.

    jaxhaze train ipudn_tiny --data SCENES --workdir DIR

Cost: about a minute on a CPU.
"""

from ml_collections import ConfigDict

import jaxhaze


def get_config() -> ConfigDict:
    config = jaxhaze.get_config("ipudn_short")
    config.model.update(dense_layers=(1, 1, 1), growth=4, light_width=4, loop_width=8, residual_blocks=1, steps=2)
    config.encoder = config.perceptual = None
    config.data.validation_crops = 32
    config.stages.joint.losses.image_perceptual_l1 = 0.0
    config.data.haze = dict(plain=dict(density=(0.6, 1.6), light=(0.7, 1.0)))
    for name, steps, learns in (
        ("transmission", 30, dict(transmission=1e-2)),
        ("light", 20, dict(light=1e-2)),
        ("loop", 120, dict(loop=1e-2)),
        ("joint", 6, dict(loop=2e-4, all=2e-5)),
    ):
        config.stages[name].update(steps=steps, batch=4, size=16)
        config.stages[name].learns = learns
    return config
