"""The bundled model.

    jaxhaze train ipudn_lite --data SCENES --workdir DIR

Cost: an hour and a half on one CPU core. The model card has its scores.
"""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    # What cameras do to real haze, and the textbook model does not.
    camera = dict(gamma=(1.0, 2.2), exposure=(0.55, 1.1), tint=(0.97, 1.03), noise=(0.0, 0.004))
    haze = dict(
        none=dict(weight=10, density=(0.0, 0.0), exposure=(0.55, 1.15)),
        textbook_indoor=dict(weight=21, scenes="indoor", density=(0.4, 2.0), light=(0.68, 1.0)),
        textbook_outdoor=dict(weight=15, scenes="outdoor", density=(0.15, 2.2), flatten=(0.0, 0.8), light=(0.75, 1.0)),
        distance=dict(
            camera,
            weight=16,
            scenes="outdoor",
            density=(0.4, 3.0),
            onset=(0.6, 1.7),
            perspective=(0.7, 1.4),
            light=(0.7, 1.0),
            warmth=(-0.45, 0.2),
            unevenness=(0.0, 0.1),
            cast=(0.0, 0.3),
            exposure=(0.7, 1.1),
        ),
        # Only the indoor scenes have sharp depth edges to learn from.
        foreground=dict(
            camera,
            weight=4,
            scenes="indoor",
            density=(0.6, 2.6),
            onset=(0.8, 1.5),
            perspective=(0.6, 1.0),
            warmth=(-0.3, 0.2),
            unevenness=(0.0, 0.1),
        ),
        mist=dict(
            camera,
            weight=15,
            scenes="outdoor",
            density=(0.5, 2.6),
            flatten=(0.3, 1.0),
            patchiness=(0.0, 0.6),
            light=(0.6, 1.0),
            warmth=(-0.8, 0.1),
            unevenness=(0.0, 0.15),
            cast=(0.0, 0.6),
        ),
        smoke=dict(
            camera,
            weight=10,
            scenes="indoor",
            density=(0.4, 2.2),
            flatten=(0.3, 1.0),
            patchiness=(0.0, 0.3),
            light=(0.5, 0.95),
            warmth=(-0.3, 0.2),
            unevenness=(0.0, 0.2),
        ),
        sand=dict(
            camera,
            weight=7,
            scenes="outdoor",
            density=(0.8, 3.5),
            onset=(0.0, 1.4),
            flatten=(0.0, 0.2),
            light=(0.75, 1.0),
            warmth=(0.3, 1.6),
            unevenness=(0.0, 0.12),
            cast=(0.7, 1.0),
            exposure=(0.65, 1.15),
        ),
        night=dict(
            camera,
            weight=2,
            scenes="outdoor",
            density=(0.0, 0.8),
            light=(0.4, 0.9),
            warmth=(0.5, 3.0),
            unevenness=(0.2, 0.5),
            ambience=(0.7, 1.0),
            exposure=(0.35, 0.8),
        ),
    )
    stage = dict(
        steps=20_000,
        batch=8,
        size=128,
        learns=dict(all=2e-3),
        losses=dict(image_l1=1.0, steps_transmission_l1=0.4, steps_light_l1=0.3),
        optimizer=dict(name="muon", schedule="linear", warmup=0.01, weight_decay=0.08, clip=1.0, average=0.995),
    )
    return ConfigDict(
        dict(
            model=dict(name="ipudn_lite"),
            data=dict(haze=haze, augment=dict(window=(0.55, 1.0), turn=0.2, recolour=1.0), threads=1),
            recipe=("main",),
            stages=dict(main=stage),
        )
    )
