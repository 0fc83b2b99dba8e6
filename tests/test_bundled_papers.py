"""The bundled weights of IPUDN and DCPDN."""

import jax
import numpy as np
import pytest
from helpers import psnr

import jaxhaze
from jaxhaze.training import initial, presets
from jaxhaze.weights.file import read_weights, shapes_of
from jaxhaze.weights.sources import weights_file

PARAMETERS = {"ipudn": 14_477_105, "dcpdn": 12_439_726}


@pytest.mark.parametrize("name", PARAMETERS)
def test_they_are_the_papers_networks_as_their_presets_make_them(name):
    weights = read_weights(weights_file(name))
    assert sum(x.size for x in jax.tree.leaves(weights.variables["params"])) == PARAMETERS[name]
    assert weights.config == presets.resolve(jaxhaze.get_config(f"{name}_bundled")).model
    assert weights_file(name).stat().st_size < 2.1 * PARAMETERS[name]


@pytest.mark.parametrize("name", PARAMETERS)
def test_they_find_the_haze_and_remove_it(name, clear, hazy):
    clear, hazy = clear[::4, ::4], hazy[::4, ::4]
    result = jaxhaze.load(name).analyse(hazy)
    assert psnr(clear, result.image) > psnr(clear, hazy) + 8
    assert result.transmission.mean() == pytest.approx(0.45, abs=0.1)
    np.testing.assert_allclose(result.light, 220 / 255, atol=0.1)


def test_ipudn_starts_its_own_recipe_and_dcpdns():
    for preset, fresh in (("ipudn", set()), ("dcpdn_bundled", {"light", "refinement"})):
        config = presets.resolve(jaxhaze.get_config(preset))
        assert initial.Start.choose(config, "ipudn", shapes_of(config.model)).untrained == fresh
