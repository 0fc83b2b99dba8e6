"""The bundled IPUDN: the paper's layers and stages, with a start and crops that a CPU can afford.

    jaxhaze train ipudn_bundled --data SCENES --workdir DIR

SCENES are clear pictures with depth, indoors and outdoors. Cost: about two hours on one CPU core.
"""

from ml_collections import ConfigDict

ROOM = dict(scenes="indoor", density=(0.5, 1.9))
LAND = dict(scenes="outdoor", offset=(0.04, 0.6), levels=(0.3, 1.0))
TEXTBOOK_LAND = dict(LAND, density=(0.3, 1.4), horizon=(0.5, 1.0), flatten=(0.15, 0.8))
COLOURED = dict(light=(0.3, 1.0), tint=(0.6, 1.4), dimmest=0.3)

ATMOSPHERES = dict(
    # A light above 1 is clipped, so half of these are white.
    room=dict(ROOM, weight=45, light=(0.7, 1.3)),
    land=dict(TEXTBOOK_LAND, weight=27, light=(0.78, 1.02)),
    # The paper's own haze, which is thicker and has a strong colour cast.
    coloured_room=dict(COLOURED, weight=10, scenes="indoor", density=(0.2, 0.8), metres=5.0),
    coloured_land=dict(COLOURED, weight=6, scenes="outdoor", density=(2.0, 5.0)),
    # Blue haze and sand, as they are photographed.
    tinted_land=dict(TEXTBOOK_LAND, weight=12, density=(0.3, 2.2), light=(0.6, 1.0), warmth=(-0.4, 0.7)),
)
AUGMENT = dict(window=(0.7, 1.0), turn=0.0, recolour=0.4)


def get_config() -> ConfigDict:
    muon = dict(name="muon", schedule="linear", warmup=0.02, clip=1.0)
    # Batch statistics hide how hazy a picture is, so all stages but the first use stored ones.
    common = dict(optimizer=muon, batch_statistics=False, validations=1)
    transmission = dict(
        common,
        steps=3_700,
        batch=16,
        size=96,
        learns=dict(transmission=4e-4),
        losses=dict(transmission_log_ratio=1.0, inverted_log_l2=0.1),
        optimizer=dict(muon, weight_decay=0.05),
        metric="transmission_ssim",
    )
    statistics = dict(transmission, steps=40, batch_statistics=True, optimizer=dict(name="muon", warmup=0.5))
    light = dict(
        common,
        steps=2_000,
        batch=16,
        size=96,
        learns=dict(light=5e-4),
        losses=dict(light_l1=1.0),
        metric="light_mse",
    )
    pixels = dict(
        common,
        steps=4_000,
        batch=8,
        size=32,
        patches=dict(size=1, count=64, true_haze=True),
        learns=dict(loop=2e-3),
        losses=dict(steps_image_l1=1.0, steps_light_l1=1.0, steps_transmission_l1=0.1),
    )
    loop = dict(
        common,
        steps=900,
        batch=8,
        size=224,
        patches=dict(size=32),
        learns=dict(loop=3e-4),
        losses=dict(image_l1=1.0, steps_image_l1=0.3, steps_light_l1=0.1, steps_transmission_l1=0.1),
    )
    joint = dict(loop, steps=100, learns=dict(loop=3e-5, all=1e-5))
    stages = dict(statistics=statistics, transmission=transmission, light=light, pixels=pixels, loop=loop, joint=joint)
    return ConfigDict(
        dict(
            model=dict(name="ipudn", size=96, light_size=64),
            encoder="timm/densenet121.tv_in1k",
            starts=dict(light="extremes", loop="pointwise"),
            data=dict(haze=ATMOSPHERES, augment=AUGMENT, validation_crops=32, threads=1),
            recipe=tuple(stages),
            stages=stages,
        )
    )
