"""The full-size DCPDN through all its stages, on small crops: a check that the recipe learns.

    jaxhaze train dcpdn_short --data SCENES --workdir DIR

Cost: about 25 minutes on one CPU core.
"""

from ml_collections import ConfigDict

import jaxhaze


def get_config() -> ConfigDict:
    config = jaxhaze.get_config("dcpdn")
    config.data.augment.window = (0.6, 1.0)
    config.data.validation_crops = 64
    config.log_every, config.save_every = 25, 200
    for name, steps, learns in (
        ("transmission", 600, dict(transmission=4e-4)),
        ("light", 400, dict(light=2e-3)),
        ("refinement", 2000, dict(refinement=2e-3)),
        ("joint", 250, dict(all=1e-4)),
    ):
        config.stages[name].update(steps=steps, size=96, validations=1)
        config.stages[name].learns = learns
    return config
