"""Two short stages of a very small model, with every kind of state that a checkpoint must carry."""


def get_config():
    stage = dict(steps=6, batch=4, size=32, validations=2, losses=dict(image_l1=1.0, steps_transmission_l1=0.5))
    return dict(
        model=dict(name="ipudn_lite", size=32, widths=(8, 8), loop_width=4, memory_width=2, steps=1),
        data=dict(validation_crops=4, augment=dict(window=(0.6, 1.0))),
        recipe=("first", "second"),
        stages=dict(
            first=dict(stage, learns=dict(estimator=1e-3), optimizer=dict(average=0.9, schedule="cosine"), keep="best"),
            second=dict(stage, learns=dict(all=1e-2), optimizer=dict(name="sgd")),
        ),
        log_every=2,
        save_every=4,
    )
