"""The paper's IPUDN on haze like that of SOTS indoor, in about 20 minutes of one H100 with 16 CPU cores.

    jaxhaze train ipudn_h100 --data INDOOR_SCENES --workdir DIR

Cost: an estimate, from 1,500 images a second for each estimator and 200 for the loop. It has not been run on a GPU.
"""

from ml_collections import ConfigDict

import jaxhaze


def get_config() -> ConfigDict:
    config = jaxhaze.get_config("ipudn")
    config.data.haze = jaxhaze.get_config("gunet").data.haze
    config.data.augment.update(window=(0.6, 1.0), turn=0.0)
    config.update(dtype="bfloat16", log_every=100, save_every=2_000)
    config.perceptual = None
    config.stages.joint.losses.image_perceptual_l1 = 0.0
    for name, steps, batch, learns in (
        ("transmission", 4_000, 64, dict(transmission=6e-4)),
        ("light", 2_000, 64, dict(light=2e-4)),
        ("loop", 6_000, 16, dict(loop=1.5e-3)),
        ("joint", 2_000, 16, dict(loop=2e-4, all=2e-5)),
    ):
        config.stages[name].update(steps=steps, batch=batch, validations=2, keep="last")
        config.stages[name].learns = learns
        config.stages[name].optimizer.update(schedule="linear", warmup=0.05, clip=1.0)
    # Under Adam the loop spends its first hundreds of steps on a flat grey picture.
    config.stages.loop.optimizer.name = "muon"
    return config
