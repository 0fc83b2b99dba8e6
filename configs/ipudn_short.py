"""The full-size IPUDN through all four stages, on small crops: a check that the recipe learns.

    jaxhaze train ipudn_short --data SCENES --workdir DIR

Cost: about half an hour on one CPU core.
"""

from ml_collections import ConfigDict

import jaxhaze


def get_config() -> ConfigDict:
    config = jaxhaze.get_config("ipudn")
    config.model.size = 64
    config.perceptual.weights = "timm/vgg16.tv_in1k"
    config.data.augment.window = (0.6, 1.0)
    config.data.validation_crops = 64
    config.log_every, config.save_every = 25, 200
    for name, steps, size, learns in (
        ("transmission", 400, 64, dict(transmission=5e-4)),
        ("light", 300, 64, dict(light=1e-4)),
        ("loop", 600, 32, dict(loop=1.5e-3)),
        ("joint", 100, 32, dict(loop=2e-5, all=2e-6)),
    ):
        config.stages[name].update(steps=steps, batch=4, size=size, validations=1, keep="last")
        config.stages[name].learns = learns
        config.stages[name].optimizer.update(schedule="linear", warmup=0.05, clip=1.0)
    # Under Adam the loop spends its first hundreds of steps on a flat grey picture.
    config.stages.loop.optimizer.name = "muon"
    return config
