"""The bundled model.

    jaxhaze train ipudn_lite --data SCENES --workdir DIR

Cost: about 13 CPU hours. The model card has its scenes and scores.
"""

from ml_collections import ConfigDict

from jaxhaze.data import mixtures


def get_config() -> ConfigDict:
    muon = dict(name="muon", schedule="linear", warmup=0.01, weight_decay=0.08, clip=1.0, average=0.995)
    # The adapter, the attention and the edges start at zero, so they play no part until they learn.
    main = dict(
        steps=20_000,
        batch=8,
        size=128,
        haze=without_objects(mixtures.plain_haze()),
        augment=dict(window=(0.55, 1.0), turn=0.2, recolour=1.0),
        learns=dict(all=2e-3, encoder=0, adapter=0, attention=0, edges=0),
        losses=dict(image_l1=1.0, steps_transmission_l1=0.4, steps_light_l1=0.3),
        optimizer=muon,
    )
    refine = dict(
        steps=16_000,
        batch=8,
        size=128,
        haze=without_objects(mixtures.photographed_haze()),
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
        haze=without_objects(mixtures.landscape_haze()),
        augment=dict(window=(0.68, 1.0), turn=0.03, recolour=0.7, sharpen_depth=True),
        learns=dict(all=2e-3, encoder=0),
        validations=6,
        losses=dict(image_log_l2=0.025, image_l1=0.3, steps_transmission_l1=0.12, steps_light_l1=0.1),
        optimizer=muon,
    )
    wider = dict(window=(0.6, 1.0), turn=0.03, recolour=0.7, sharpen_depth=True)
    broaden = finish | dict(steps=11_500, haze=mixtures.varied_haze(), augment=wider)
    settle = broaden | dict(steps=2_400, haze=mixtures.sunny_haze(), learns=dict(all=7e-4, encoder=0), validations=2)
    collages = wider | dict(window=(0.5, 1.0), collage=0.25)
    vary = finish | dict(
        steps=11_000, haze=mixtures.close_haze(), augment=collages, learns=dict(all=1.5e-3, encoder=0), validations=4
    )
    polish = finish | dict(steps=1_200, haze=None, augment=None, learns=dict(all=5e-4, encoder=0), validations=1)
    stages = dict(main=main, refine=refine, finish=finish, broaden=broaden, settle=settle, vary=vary, polish=polish)
    return ConfigDict(
        dict(
            model=dict(name="ipudn_lite", imagenet=True, attention_layers=3, edge_width=16, dusk=0.3),
            encoder="ipudn_lite",  # its frozen copy of timm/mobilenetv2_100.ra_in1k
            data=dict(haze=mixtures.restrained_haze(), augment=wider | dict(window=(0.7, 1.0)), threads=1),
            recipe=tuple(stages),
            stages=stages,
        )
    )


def without_objects(mixture: mixtures.Mixture) -> mixtures.Mixture:
    """The scenes in objects/ join at the stage `broaden`."""
    return {name: atmosphere | dict(leave_out=("objects/*",)) for name, atmosphere in mixture.items()}
