"""The bundled DCPDN, on the bundled IPUDN's haze and from its transmission network.

jaxhaze train dcpdn_bundled --data SCENES --workdir DIR

SCENES are clear pictures with depth, indoors and outdoors. Cost: about 20 minutes on one CPU core.
"""

from ml_collections import ConfigDict

import jaxhaze

# The two papers' transmission networks differ only in their last layer.
SHARED = ("encoder", "d4", "d5", "d6", "d7", "d8", "merge", "head/pool4", "head/pool8", "head/pool16", "head/pool32")


def get_config() -> ConfigDict:
    muon = dict(name="muon", schedule="linear", warmup=0.05, clip=1.0)
    common = dict(optimizer=muon, batch=8, batch_statistics=False, validations=1)
    transmission_losses = dict(transmission_l1=1.0, transmission_edge_l1=2.0, inverted_log_l2=0.05)
    transmission = dict(
        common,
        steps=700,
        size=96,
        learns=dict(transmission=4e-4),
        losses=transmission_losses,
        metric="transmission_ssim",
    )
    light = dict(
        common,
        steps=2_000,
        size=96,
        learns=dict(light=2e-3),
        losses=dict(light_l1=1.0),
        metric="light_mse",
    )
    refinement = dict(
        common,
        steps=4_000,
        size=96,
        patches=dict(size=32, true_haze=True),
        learns=dict(refinement=3e-3),
        losses=dict(image_l1=1.0),
    )
    joint = dict(
        common,
        steps=150,
        size=128,
        patches=dict(size=96),
        learns=dict(transmission=2e-5, light=1e-4, refinement=5e-4),
        losses=dict(
            transmission_l1=0.3,
            transmission_edge_l1=0.6,
            transmission_perceptual_l1=0.01,
            light_l1=0.3,
            image_l1=1.0,
            adversarial=0.001,
        ),
        adversary=dict(rate=2e-4, optimizer=dict(betas=(0.5, 0.999))),
    )
    stages = dict(transmission=transmission, light=light, refinement=refinement, joint=joint)
    return ConfigDict(
        dict(
            model=dict(name="dcpdn", size=96, light_size=256, statistics="batch", normalise_input=True),
            init="ipudn",
            init_parts=tuple(f"transmission/{block}" for block in SHARED),
            perceptual=jaxhaze.get_config("dcpdn").perceptual.to_dict(),
            data=jaxhaze.get_config("ipudn_bundled").data.to_dict(),
            recipe=tuple(stages),
            stages=stages,
        )
    )
