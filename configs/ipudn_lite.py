"""The default model.

    jaxhaze train ipudn_lite --data SCENES --data PHOTOS --workdir DIR

SCENES are clear pictures with depth, and PHOTOS are real hazy ones with disparity. It also runs on SCENES alone.
Cost: about ten hours on two CPU cores, at 55 images a second. It has not been run in one piece: the model card lists
the runs that made the bundled weights.
"""

from ml_collections import ConfigDict

# What cameras do to real haze, and the textbook model does not.
CAMERA = dict(gamma=(1.0, 2.2), exposure=(0.6, 1.1), tint=(0.98, 1.02), vignette=(0.0, 0.2), black=(0.0, 0.05))
# Outdoor scenes, whose distances come from disparity.
LAND = dict(scenes="outdoor", offset=(0.04, 0.6), levels=(0.3, 1.0))
NO_HAZE = dict(density=(0.0, 0.0), exposure=(0.6, 1.15))

ATMOSPHERES = dict(
    # Clear pictures, which must come back as they are. Pale and blue ones are the easiest to take for hazy.
    clear_room=dict(NO_HAZE, weight=14, scenes="indoor", black=(-0.16, 0.03)),
    clear_land=dict(
        NO_HAZE,
        weight=8,
        scenes="outdoor",
        window=(0.45, 1.0),
        levels=(0.0, 0.8),
        black=(-0.1, 0.02),
        gloom=(0.0, 0.25),
        warmth=(-0.4, 0.15),
        ambience=(0.0, 0.6),
    ),
    # A dull day's air tints the shadows a little, and that is no fog.
    overcast=dict(
        weight=34,
        scenes="outdoor",
        density=(0.0, 0.19),
        flatten=(0.5, 1.0),
        stays=1.0,
        levels=(0.0, 0.7),
        saturation=(0.3, 0.8),
        exposure=(0.45, 1.0),
        black=(-0.06, 0.0),
        warmth=(-0.35, 0.05),
        ambience=(0.0, 0.7),
    ),
    close_up=dict(NO_HAZE, weight=6, window=(0.15, 0.6), palest_of=3, saturation=(0.5, 1.2), black=(-0.08, 0.0)),
    # The scattering model alone, as in synthetic benchmarks. A light above 1 is clipped, so most of it is white.
    textbook_room=dict(weight=82, scenes="indoor", density=(0.5, 2.1), light=(0.72, 1.7), recolour=0.3),
    textbook_land=dict(
        LAND, weight=90, density=(0.3, 1.3), horizon=(0.5, 1.0), flatten=(0.15, 0.8), light=(0.78, 1.02)
    ),
    # Fog that hides the distance, often behind a clear foreground.
    fog=dict(
        CAMERA | LAND,
        weight=17,
        density=(0.7, 3.2),
        sky=(1.0, 3.0),
        onset=(0.3, 1.25),
        saturation=(0.5, 1.0),
        patchiness=(0.0, 0.15),
        reach=0.16,
        light=(0.85, 1.0),
        warmth=(-0.3, 0.2),
        cyan=(0.0, 0.06),
        unevenness=(0.0, 0.1),
        falloff=(0.0, 0.35),
    ),
    # The thin blue haze of a sunny day, over far land and under a clear sky.
    aerial=dict(
        CAMERA | LAND,
        weight=16,
        density=(0.3, 1.3),
        onset=(0.9, 1.3),
        horizon=(0.45, 0.9),
        open_sky=(0.2, 1.0),
        patchiness=(0.0, 0.15),
        dispersion=(0.0, 0.3),
        reach=0.16,
        warmth=(-0.5, -0.05),
        cyan=(0.0, 0.2),
        unevenness=(0.0, 0.08),
        exposure=(0.85, 1.25),
    ),
    # Patchy haze close to the camera, outdoors and indoors.
    mist=dict(
        CAMERA,
        weight=52,
        scenes="outdoor",
        window=(0.3, 0.8),
        saturation=(0.3, 0.8),
        density=(0.7, 3.1),
        flatten=(0.5, 1.0),
        patchiness=(0.2, 0.7),
        dispersion=(0.0, 0.45),
        warmth=(-0.5, 0.0),
        cyan=(0.0, 0.08),
        unevenness=(0.0, 0.12),
        cast=(0.0, 0.25),
        ambience=(0.0, 0.25),
        gloom=(0.1, 0.65),
        black=(-0.06, 0.02),
    ),
    # Thick clouds of it, with clear air between and before them.
    plume=dict(
        CAMERA,
        weight=9,
        scenes="outdoor",
        window=(0.3, 0.8),
        saturation=(0.3, 0.8),
        density=(1.6, 4.0),
        onset=(0.3, 1.3),
        flatten=(0.1, 0.8),
        patchiness=(0.4, 0.9),
        dispersion=(0.1, 0.45),
        warmth=(-0.4, 0.0),
        cyan=(0.0, 0.08),
        unevenness=(0.05, 0.2),
        cast=(0.0, 0.25),
        gloom=(0.25, 0.7),
        black=(-0.04, 0.02),
    ),
    smoke=dict(
        CAMERA,
        weight=28,
        scenes="indoor",
        density=(0.55, 1.8),
        flatten=(0.5, 1.0),
        patchiness=(0.0, 0.3),
        light=(0.3, 0.72),
        warmth=(-0.3, 0.2),
        unevenness=(0.0, 0.2),
        exposure=(0.7, 1.4),
        black=(-0.1, 0.02),
    ),
    sand=dict(
        CAMERA | LAND,
        weight=5,
        density=(0.8, 3.0),
        sky=(1.0, 3.0),
        onset=(0.2, 1.3),
        reach=0.25,
        light=(0.7, 1.0),
        warmth=(0.3, 1.4),
        unevenness=(0.0, 0.1),
        falloff=(0.0, 0.25),
        cast=(0.6, 0.7),
        ambience=(0.2, 0.35),
        black=(0.0, 0.12),
    ),
    # The glow of lamps is much of what there is to see at night, so half of it stays.
    night=dict(
        CAMERA | LAND,
        weight=5,
        density=(0.1, 1.5),
        onset=(0.0, 1.3),
        stays=0.5,
        light=(0.15, 0.5),
        warmth=(0.3, 2.6),
        unevenness=(0.1, 0.5),
        ambience=(0.7, 1.0),
        gloom=(0.0, 0.6),
        vignette=(0.0, 0.5),
    ),
)


def get_config() -> ConfigDict:
    main = dict(
        steps=80_000,
        batch=24,
        size=128,
        learns=dict(all=1e-3, encoder=0),
        losses=dict(
            image_log_l2=0.025,
            image_l1=0.3,
            image_edge_l1=2.0,
            image_shadow_l1=3.0,
            steps_transmission_l1=0.15,
            steps_light_l1=0.15,
        ),
        optimizer=dict(
            name="muon", schedule="linear", warmup=0.003, hold=0.45, weight_decay=0.08, clip=1.0, average=0.998
        ),
    )
    networks = dict(imagenet=True, attention_layers=3, light_width=24, edge_width=16, colour_guide=True)
    estimating = dict(white_level=0.85, dim_to_white_level=True, mirror=False)
    finishing = dict(keep_grey=True, soft_highlights=True, min_transmission=0.1, limit_balance=False, max_noise=0.004)
    augment = dict(window=(0.6, 1.0), turn=0.1, recolour=0.7, sharpen_depth=True, collage=0.4, lace=0.5, grey=0.07)
    return ConfigDict(
        dict(
            model=dict(name="ipudn_lite", **networks, **estimating, **finishing),
            encoder="ipudn_lite",  # its frozen copy of timm/mobilenetv2_100.ra_in1k
            data=dict(haze=ATMOSPHERES, augment=augment, real_share=0.2, threads=1),
            recipe=("main",),
            stages=dict(main=main),
        )
    )
