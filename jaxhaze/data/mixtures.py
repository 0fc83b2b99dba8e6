"""The mixtures of atmospheres that the bundled model learns from, each built on the one before."""

from typing import Any, TypeAlias

#: The settings of an `Atmosphere`, by name.
Mixture: TypeAlias = dict[str, dict[str, Any]]

# What cameras do to real haze, and the textbook model does not.
_CAMERA = dict(gamma=(1.0, 2.2), exposure=(0.55, 1.1), tint=(0.97, 1.03), noise=(0.0, 0.004))

# Model-labelled: the clear scenes in the model card that show haze of their own.
_ALREADY_HAZY = {
    "outdoor/bsds500-": (
        "104055 120003 126007 126039 14037 161062 166081 172032 176035 187071 188005 20008 2018 202000 2092 219090 "
        "22090 227040 227046 231015 24004 241004 241048 250087 267036 271031 274007 28083 286092 296007 33066 "
        "347031 374020 384022 48025 5096 55067 60079 68077 71099 76053 "
    ),
    "outdoor/sun-hays80-img-": "004 012 015 017 021 023 027 041 049 054 067 069 071",
    "outdoor/urban100-img-": "032",
    "objects/": "0021 0173 0183 0187 0205 0311 0315 0337 0591 0597 0763 0771 0901 0941 0971",
}


def plain_haze() -> Mixture:
    return dict(
        none=dict(weight=10, density=(0.0, 0.0), exposure=(0.55, 1.15)),
        textbook_indoor=dict(weight=21, scenes="indoor", density=(0.4, 2.0), light=(0.68, 1.0)),
        textbook_outdoor=dict(weight=15, scenes="outdoor", density=(0.15, 2.2), flatten=(0.0, 0.8), light=(0.75, 1.0)),
        distance=dict(
            _CAMERA,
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
            _CAMERA,
            weight=4,
            scenes="indoor",
            density=(0.6, 2.6),
            onset=(0.8, 1.5),
            perspective=(0.6, 1.0),
            warmth=(-0.3, 0.2),
            unevenness=(0.0, 0.1),
        ),
        mist=dict(
            _CAMERA,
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
            _CAMERA,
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
            _CAMERA,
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
            _CAMERA,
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


def photographed_haze() -> Mixture:
    """Adds depth edges, fog that hides the distance, and a photographer's tone curve."""
    lens = dict(vignette=(0.0, 0.2), black=(0.0, 0.07))
    changes: Mixture = dict(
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
    haze = _changed(plain_haze(), changes)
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


def landscape_haze() -> Mixture:
    """Adds haze that hides far land as much as the sky, and the thin blue kind of a sunny day."""
    changes: Mixture = dict(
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
    haze = _changed(photographed_haze(), changes)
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


def varied_haze() -> Mixture:
    """Adds white light, night glow and full-range scenes, and stops teaching that hazy landscapes are clear."""
    hazy = tuple(start + number for start, numbers in _ALREADY_HAZY.items() for number in numbers.split())
    changes: Mixture = dict(
        none=dict(weight=5, levels=(0.0, 1.0), leave_out=hazy),
        shade=dict(weight=7, levels=(0.0, 1.0), leave_out=hazy, black=(-0.08, 0.03)),
        # Light above 1 is clipped, so about half of it is pure white.
        textbook_indoor=dict(weight=25, light=(0.72, 1.3)),
        textbook_outdoor=dict(
            weight=21,
            levels=(0.5, 1.0),
            density=(0.2, 1.6),
            horizon=(0.5, 1.0),
            flatten=(0.15, 0.8),
            patchiness=(0.0, 0.2),
            light=(0.78, 1.02),
        ),
        distance=dict(levels=(0.0, 1.0), patchiness=(0.0, 0.15)),
        aerial=dict(weight=11, levels=(0.0, 1.0), leave_out=hazy, density=(0.3, 1.2), patchiness=(0.0, 0.15)),
        sand=dict(light=(0.65, 1.0), exposure=(0.7, 1.15)),
        night=dict(weight=1.5, stays=0.7),
    )
    haze = _changed(landscape_haze(), changes)
    haze["glow"] = haze["night"] | dict(
        weight=2.5,
        density=(0.2, 2.0),
        onset=(0.0, 1.3),
        light=(0.15, 0.45),
        warmth=(0.3, 2.2),
        gloom=(0.0, 0.7),
        exposure=(0.6, 1.2),
        vignette=(0.0, 0.5),
        stays=0.8,
    )
    return haze


def sunny_haze() -> Mixture:
    """Adds hazy land under a clear sky, and sandstorms behind a crisp foreground."""
    changes: Mixture = dict(
        aerial=dict(weight=14, open_sky=(0.2, 1.0), density=(0.35, 1.3)),
        distance=dict(open_sky=(0.0, 0.6)),
        sand=dict(weight=10, onset=(0.2, 1.6), density=(1.0, 4.0)),
        textbook_indoor=dict(weight=30, light=(0.72, 1.7)),
        textbook_outdoor=dict(weight=18),
    )
    return _changed(varied_haze(), changes)


def close_haze() -> Mixture:
    """Adds clear close-ups, which have no shadows to show that the air is clear, and more fog, mist and smoke."""
    haze = sunny_haze()
    landscape = dict(levels=(0.0, 1.0), patchiness=(0.0, 0.15))
    changes: Mixture = dict(
        none=dict(recolour=1.5),
        textbook_indoor=dict(weight=33, recolour=0.4),
        distance=dict(weight=8, cyan=(0.0, 0.12)),
        fog=dict(landscape, weight=10, density=(1.4, 4.5), onset=(0.0, 1.5), warmth=(-0.35, 0.15), cyan=(0.0, 0.1)),
        sand=dict(landscape, perspective=(0.7, 1.4), unevenness=(0.0, 0.1)),
        mist=dict(weight=14),
        smoke=dict(weight=9),
        foreground=dict(weight=4),
    )
    clear = haze["none"] | dict(black=(0.0, 0.0))
    haze["close_up"] = clear | dict(window=(0.1, 0.55), recolour=2.0, levels=(0.0, 0.4), exposure=(0.8, 1.2))
    haze["pale"] = clear | dict(window=(0.15, 0.6), palest_of=8, levels=(0.0, 0.0), exposure=(0.85, 1.2))
    return _changed(haze, changes)


def restrained_haze() -> Mixture:
    """Gives more weight to clear scenes, so that snow and blue shade do not pass for haze."""
    changes: Mixture = dict(
        none=dict(weight=7, recolour=1.0),
        shade=dict(weight=15),
        pale=dict(weight=7),
        textbook_indoor=dict(weight=46, recolour=0.3),
    )
    return _changed(close_haze(), changes)


def _changed(mixture: Mixture, changes: Mixture) -> Mixture:
    return mixture | {name: mixture[name] | change for name, change in changes.items()}
