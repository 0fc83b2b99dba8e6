"""The bundled model.

    jaxhaze train ipudn_lite --data SCENES --workdir DIR

Cost: about six CPU hours. The model card has its scores.
"""

from typing import Any

from ml_collections import ConfigDict

# What cameras do to real haze, and the textbook model does not.
camera = dict(gamma=(1.0, 2.2), exposure=(0.55, 1.1), tint=(0.97, 1.03), noise=(0.0, 0.004))


def get_config() -> ConfigDict:
    muon = dict(name="muon", schedule="linear", warmup=0.01, weight_decay=0.08, clip=1.0, average=0.995)
    # The adapter, the attention and the edges start at zero, so they play no part until they learn.
    main = dict(
        steps=20_000,
        batch=8,
        size=128,
        haze=plain_haze(),
        augment=dict(window=(0.55, 1.0), turn=0.2, recolour=1.0),
        learns=dict(all=2e-3, encoder=0, adapter=0, attention=0, edges=0),
        losses=dict(image_l1=1.0, steps_transmission_l1=0.4, steps_light_l1=0.3),
        optimizer=muon,
    )
    refine = dict(
        steps=16_000,
        batch=8,
        size=128,
        haze=photographed_haze(),
        augment=dict(window=(0.62, 1.0), turn=0.05, recolour=0.7, sharpen_depth=True),
        learns=dict(all=1.5e-3, encoder=0, adapter=2e-3, attention=0, edges=2e-3),
        validations=4,
        losses=dict(image_log_l2=0.025, image_l1=0.3, steps_transmission_l1=0.15, steps_light_l1=0.1),
        optimizer=muon,
    )
    finish = dict(
        steps=9_600,
        batch=24,
        size=128,
        learns=dict(all=2e-3, encoder=0),
        validations=6,
        losses=dict(image_log_l2=0.025, image_l1=0.3, steps_transmission_l1=0.12, steps_light_l1=0.1),
        optimizer=muon,
    )
    augment = dict(window=(0.68, 1.0), turn=0.03, recolour=0.7, sharpen_depth=True)
    return ConfigDict(
        dict(
            model=dict(name="ipudn_lite", imagenet=True, attention_layers=3, edge_width=16),
            encoder="ipudn_lite",  # its frozen copy of timm/mobilenetv2_100.ra_in1k
            data=dict(haze=landscape_haze(), augment=augment, threads=1),
            recipe=("main", "refine", "finish"),
            stages=dict(main=main, refine=refine, finish=finish),
        )
    )


def plain_haze() -> dict[str, Any]:
    return dict(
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


def photographed_haze() -> dict[str, Any]:
    """Adds depth edges, fog that hides the distance, and a photographer's tone curve."""
    lens = dict(vignette=(0.0, 0.2), black=(0.0, 0.07))
    changes = dict(
        none=dict(weight=8, black=(-0.03, 0.03)),
        textbook_indoor=dict(weight=24),
        textbook_outdoor=dict(weight=15),
        distance=dict(lens, weight=12, gap=(0.0, 1.0), reach=0.22, dispersion=(0.0, 0.2), gloom=(0.0, 0.2)),
        foreground=dict(weight=3, reach=0.15),
        mist=dict(
            weight=14,
            density=(0.4, 2.2),
            patchiness=(0.1, 0.65),
            light=(0.7, 1.0),
            warmth=(-0.55, 0.05),
            cast=(0.0, 0.25),
            ambience=(0.0, 0.4),
            gloom=(0.0, 0.45),
            dispersion=(0.0, 0.25),
        ),
        smoke=dict(weight=10, light=(0.42, 0.8), exposure=(0.6, 1.25), flatten=(0.5, 1.0)),
        sand=dict(
            weight=8,
            density=(0.8, 5.0),
            gap=(0.0, 0.8),
            reach=0.3,
            light=(0.6, 1.0),
            warmth=(0.3, 1.4),
            cast=(0.6, 0.7),
            ambience=(0.2, 0.35),
            vignette=(0.0, 0.35),
            black=(0.0, 0.16),
            exposure=(0.6, 1.15),
        ),
    )
    haze = {name: plain | changes.get(name, {}) for name, plain in plain_haze().items()}
    haze["flare"] = haze["none"] | dict(weight=4, scenes="indoor", black=(-0.16, 0.0))
    haze["fog"] = haze["distance"] | dict(
        dispersion=(0.0, 0.0),
        weight=7,
        density=(2.0, 5.5),
        onset=(0.0, 1.3),
        gap=(0.0, 0.3),
        light=(0.45, 1.0),
        warmth=(-0.25, 0.15),
    )
    return haze


def landscape_haze() -> dict[str, Any]:
    """Adds haze that hides far land as much as the sky, and the thin blue kind of a sunny day."""
    changes = dict(
        none=dict(weight=6),
        flare=dict(weight=3),
        textbook_indoor=dict(weight=31, recolour=0.3),
        textbook_outdoor=dict(weight=16, light=(0.78, 1.0)),
        distance=dict(weight=7, horizon=(0.5, 1.0), density=(0.3, 2.4), cyan=(0.0, 0.09)),
        mist=dict(weight=11, cyan=(0.0, 0.08)),
        smoke=dict(weight=7),
        sand=dict(weight=6, horizon=(0.6, 1.0), density=(0.7, 4.0)),
        fog=dict(weight=5, horizon=(0.7, 1.0), density=(1.6, 4.5), gloom=(0.0, 0.0)),
    )
    haze = {name: earlier | changes.get(name, {}) for name, earlier in photographed_haze().items()}
    haze["shade"] = haze["none"] | dict(weight=4, scenes="outdoor", warmth=(-0.4, 0.15), ambience=(0.0, 0.7))
    haze["aerial"] = haze["distance"] | dict(
        weight=8,
        density=(0.25, 1.1),
        onset=(0.95, 1.4),
        horizon=(0.35, 0.8),
        perspective=(0.9, 2.0),
        light=(0.7, 1.0),
        warmth=(-0.5, -0.08),
        cyan=(0.0, 0.22),
        cast=(0.0, 0.0),
        gloom=(0.0, 0.0),
        exposure=(0.85, 1.3),
    )
    return haze
