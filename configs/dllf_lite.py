"""The bundled saliency model.

    jaxhaze train dllf_lite --data SCENES --workdir DIR

Cost: 50 minutes on one CPU core. The model card has its scores.
"""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    stage = dict(
        steps=4000,
        batch=8,
        size=192,
        learns=dict(all=4e-3, encoder=0),
        losses=dict(mask=1.0, mask_iou=0.5, all_focus_mask=0.25, focal_mask=0.25, attention=0.1),
        optimizer=dict(name="muon", schedule="linear", warmup=0.03, weight_decay=0.1, clip=1.0, average=0.995),
        validations=5,
    )
    augment = dict(window=(0.6, 1.0), turn=0.0, recolour=1.5)
    lens = dict(slices=(1, 12), blur=(0.004, 0.02), unevenness=1.0, breathing=0.015, noise=0.015)
    return ConfigDict(
        dict(
            model=dict(
                name="dllf_lite", scoring="product", focal_widths=(16, 32, 48, 64), dropout=0.2, either_order=True
            ),
            encoder="dllf_lite",  # its frozen copy of timm/mobilenetv2_100.ra_in1k
            data=dict(augment=augment, lens=lens, camouflage=0.2, validation_crops=80, threads=1),
            recipe=("main",),
            stages=dict(main=stage),
        )
    )
