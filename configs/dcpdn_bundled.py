"""The bundled DCPDN, on the bundled IPUDN's haze and from its transmission network.

jaxhaze train dcpdn_bundled --data SCENES --workdir DIR
"""

from ml_collections import ConfigDict

import jaxhaze

# The two papers' transmission networks differ only in their last layer.
SHARED = ("encoder", "d4", "d5", "d6", "d7", "d8", "merge", "head/pool4", "head/pool8", "head/pool16", "head/pool32")


def get_config() -> ConfigDict:
    muon = dict(name="muon", schedule="linear", warmup=0.05, clip=1.0)
    common = dict(optimizer=muon, batch_statistics=False, validations=1)
    edge_preserving = dict(transmission_l1=1.0, transmission_edge_l1=2.0, transmission_perceptual_l1=0.05)
    stages = dict(
        transmission=dict(
            common,
            steps=100,
            batch=8,
            size=96,
            learns=dict(transmission=3e-4),
            losses=dict(transmission_l1=1.0),
            metric="transmission_ssim",
        ),
        light=dict(
            common, steps=600, batch=8, size=96, learns=dict(light=2e-3), losses=dict(light_l1=1.0), metric="light_mse"
        ),
        refinement=dict(
            common,
            steps=600,
            batch=8,
            size=128,
            patches=dict(size=32, count=2, true_haze=True),
            learns=dict(refinement=3e-3),
            losses=dict(image_l1=1.0),
        ),
    )
    return ConfigDict(
        dict(
            model=dict(name="dcpdn", size=96, light_size=256, statistics="batch", normalise_input=True),
            init="ipudn",
            init_parts=tuple(f"transmission/{block}" for block in SHARED),
            data=jaxhaze.get_config("ipudn_bundled").data.to_dict(),
            recipe=tuple(stages),
            stages=stages,
        )
    )
