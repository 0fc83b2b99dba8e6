"""DLLF as its paper describes it, with our choices where the paper is silent.

    jaxhaze train dllf --data DUTLF-FS/train --workdir DIR

Cost: about 4 TFLOP a scene with the adversarial pass, so it needs accelerators. It has not been run to the end.
"""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    stage = dict(
        steps=25_000,
        batch=8,
        size=256,
        learns=dict(all=1e-4),
        losses=dict(mask=1.0, all_focus_mask=1.0, focal_mask=1.0),
        perturbation=2 / 255,
        optimizer=dict(name="adam", schedule="cosine", warmup=0.01),
    )
    return ConfigDict(
        dict(
            model=dict(name="dllf"),
            encoder="timm/vgg19.tv_in1k",
            data=dict(augment=dict(window=(0.8, 1.0), turn=0.25), validation_crops=64),
            recipe=("main",),
            stages=dict(main=stage),
        )
    )
