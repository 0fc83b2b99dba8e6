"""DCPDN with the losses of its authors' code.

    jaxhaze train dcpdn --data DCPDN-train --workdir DIR

Cost: 2,400,000 steps, for an accelerator. This schedule has not been run with jaxhaze.
"""

from ml_collections import ConfigDict

# The length of an epoch, and of the stages that train one part, are our choice.
EPOCH = 4_000


def get_config() -> ConfigDict:
    adam = dict(betas=(0.5, 0.999), schedule="linear")
    common = dict(batch=1, size=512, optimizer=dict(adam, l2=5e-5))
    part = dict(common, steps=80 * EPOCH, validations=80)
    edge_preserving = dict(transmission_l1=1.0, transmission_edge_l1=2.0, transmission_perceptual_l1=0.8)
    stages = dict(
        transmission=dict(part, learns=dict(transmission=2e-4), losses=edge_preserving, metric="transmission_ssim"),
        light=dict(part, learns=dict(light=2e-4), losses=dict(light_l1=1.0), metric="light_mse"),
        refinement=dict(part, steps=40 * EPOCH, learns=dict(refinement=2e-4), losses=dict(image_l1=1.0)),
        joint=dict(
            common,
            steps=400 * EPOCH,
            validations=400,
            learns=dict(all=2e-4),
            losses=dict(edge_preserving, light_l1=1.0, image_l1=1.0, adversarial=0.35),
            adversary=dict(rate=2e-4, optimizer=adam),
        ),
    )
    return ConfigDict(
        dict(
            model=dict(name="dcpdn"),
            encoder="timm/densenet121.tv_in1k",
            perceptual=dict(weights="timm/vgg16.tv_in1k", layers=("relu1_2", "relu2_2")),
            data=dict(
                haze=dict(plain=dict(density=(0.5, 2.0), light=(0.5, 1.0))), augment=dict(window=(1.0, 1.0), turn=0.0)
            ),
            recipe=tuple(stages),
            stages=stages,
            save_every=EPOCH,
        )
    )
