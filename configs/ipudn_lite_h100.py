"""The default model from ImageNet features, in about 20 minutes of one H100 with 16 CPU cores.

    jaxhaze train ipudn_lite_h100 --data SCENES --data PHOTOS --workdir DIR

Cost: from the rate of a shorter run, which docs/benchmarks.md gives. If `seconds_left` in the log says that it will
take longer, start again with fewer `--steps`.
"""

from ml_collections import ConfigDict

import jaxhaze


def get_config() -> ConfigDict:
    config = jaxhaze.get_config("ipudn_lite")
    config.stages.main.update(steps=24_000, batch=128, validations=6)
    config.stages.main.learns.all = 2e-3
    config.stages.main.optimizer.update(warmup=0.01, average=0.99)
    config.update(log_every=200, save_every=2_000)
    return config
