"""DCPDN with the losses that its paper describes.

    jaxhaze train dcpdn_paper --data DCPDN-train --workdir DIR

Cost: as `dcpdn`. This schedule has not been run with jaxhaze.
"""

from ml_collections import ConfigDict

import jaxhaze


def get_config() -> ConfigDict:
    config = jaxhaze.get_config("dcpdn")
    config.perceptual.layers = ("relu1_1", "relu2_1")
    # The weights are those of the authors' code.
    edge_preserving = dict(transmission_l2=1.0, transmission_gradient_l2=2.0, transmission_perceptual_l2=0.8)
    config.stages.transmission.losses = edge_preserving
    config.stages.light.losses = dict(light_l2=1.0)
    config.stages.refinement.losses = dict(image_l2=1.0)
    config.stages.joint.losses = dict(edge_preserving, light_l2=1.0, image_l2=1.0, adversarial=0.35)
    return config
