"""The bundled saliency model.

    jaxhaze train dllf_lite --data SCENES --workdir DIR

Cost: four minutes on one CPU core. The model card has its scores.
"""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    stage = dict(
        steps=300,
        batch=8,
        size=192,
        learns=dict(all=4e-3, encoder=0),
        losses=dict(mask=1.0, all_focus_mask=0.5, focal_mask=0.5),
        optimizer=dict(name="muon", schedule="linear", warmup=0.05, weight_decay=0.1, clip=1.0, average=0.98),
        validations=3,
    )
    augment = dict(window=(0.7, 1.0), turn=0.0, recolour=1.0)
    return ConfigDict(
        dict(
            model=dict(name="dllf_lite"),
            encoder="dllf_lite",  # its frozen copy of timm/mobilenetv2_100.ra_in1k
            data=dict(augment=augment, validation_crops=40, threads=1),
            recipe=("main",),
            stages=dict(main=stage),
        )
    )
