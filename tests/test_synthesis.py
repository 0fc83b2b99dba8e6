import csv
import multiprocessing.dummy
import sys
import threading
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path

import grain
import jax
import numpy as np
import pytest
from helpers import examples
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

import jaxhaze
from jaxhaze.data import pipeline
from jaxhaze.data.augment import Augmentation, view
from jaxhaze.data.haze import Atmosphere, add_weather, distance, draw, render
from jaxhaze.data.records import LABELS, Record
from jaxhaze.data.sources import open_data
from jaxhaze.tasks.dehazing.collage import collage
from jaxhaze.tasks.dehazing.rendering import rendered

CLEAR = np.random.default_rng(0).random((12, 16, 3), np.float32)
DEPTH = np.linspace(0, 1, 12 * 16, dtype=np.float32).reshape(12, 16, 1)
SHIPPED = pipeline.DataSettings(**jaxhaze.get_config("ipudn_lite").data.to_dict())


def first_batch(records, settings, size, count, **options):
    batch = next(pipeline.batches(examples(records, settings, size, 0), 0, 1, count, 1, **options))
    return jax.device_get(jax.jit(rendered)(batch))


@pytest.mark.parametrize(("metres", "assumed", "distance"), [(0, None, 1), (8, None, 1), (8, 5, 8), (0, 5, 5)])
def test_textbook_haze_is_the_scattering_model(metres, assumed, distance):
    atmosphere = Atmosphere(density=(0.5, 0.5), light=(0.8, 0.8), metres=assumed)
    example = add_weather(CLEAR, DEPTH, metres, atmosphere, np.random.default_rng(0))
    transmission = np.exp(-0.5 * distance * DEPTH)
    np.testing.assert_allclose(example["transmission"], transmission, atol=1e-6)
    np.testing.assert_allclose(example["hazy"], CLEAR * transmission + 0.8 * (1 - transmission), atol=0.51 / 255)


@given(st.sampled_from(sorted(SHIPPED.haze)), st.integers(0, 10**6), st.sampled_from([DEPTH, DEPTH * 0, DEPTH * 0 + 1]))
def test_every_shipped_atmosphere_stays_in_range(name, seed, depth):
    for array in add_weather(CLEAR, depth, 0, SHIPPED.haze[name], np.random.default_rng(seed), seed % 2).values():
        assert array.dtype == np.float32 and array.min() >= 0 and array.max() <= 1 + 1e-6


def test_jax_renders_a_batch_as_numpy_renders_each_picture():
    rng, scene, depth = np.random.default_rng(0), CLEAR.transpose(2, 0, 1), DEPTH.transpose(2, 0, 1)
    weathers = [draw(atmosphere, rng, (12, 16), disparity=True) for atmosphere in SHIPPED.haze.values()]
    mapped = jax.jit(jax.vmap(render, (None, None, 0, None)))
    batch = mapped(scene, depth, jax.tree.map(lambda *x: np.stack(x), *weathers), 0)
    for index, weather in enumerate(weathers):
        for name, expected in render(scene, depth, weather, 0).items():
            np.testing.assert_allclose(batch[name][index], expected, atol=1.01 / 255 if name == "hazy" else 1e-4)


def test_hosts_send_small_crops_and_the_device_adds_haze_and_noise(scenes):
    settings = pipeline.DataSettings(haze={"a": dict(density=(1, 1), light=(0.8, 0.8), noise=(0.02, 0.02))})
    sent = next(pipeline.batches(examples(open_data(scenes), settings, 64, 0), 0, 1, 2, 1))
    assert sent["crop"].dtype == np.uint8 and sum(x.nbytes for x in sent.values()) < 2 * 6 * 64 * 64
    transmission = np.exp(-1 * (sent["map"] / 65535))
    noise = jax.jit(rendered)(sent)["hazy"] - (0.8 + (sent["crop"] / 255 - 0.8) * transmission)
    assert noise.std() == pytest.approx(0.02, rel=0.05) and abs(np.corrcoef(noise.reshape(2, -1))[0, 1]) < 0.05


def test_disparity_becomes_distance_with_the_sky_beyond_the_land():
    disparity = np.concatenate([np.zeros(200), np.linspace(0.1, 0.9, 800)]).astype("f4")[:, None, None].repeat(4, 1)
    atmosphere = Atmosphere(density=(1, 1), offset=(0.2, 0.2), sky=(2, 2))
    example = add_weather(np.zeros((1000, 4, 3), "f4"), disparity, 0, atmosphere, np.random.default_rng(0), True)
    depth = -np.log(example["transmission"][:, 0, 0])
    # The land's 3rd percentile is 0.124, and its 20th is 0.26.
    land = 0.336 / ((disparity[200:, 0, 0] - 0.124).clip(0) + 0.2)
    np.testing.assert_allclose(depth, np.concatenate([np.full(200, 2 * land.max()), land]), rtol=0.02)


def test_the_light_can_dim_toward_the_bottom():
    atmosphere = Atmosphere(density=(50, 50), light=(0.8, 0.8), falloff=(0.5, 0.5))
    example = add_weather(CLEAR, DEPTH * 0 + 1, 0, atmosphere, np.random.default_rng(0))
    np.testing.assert_allclose(example["light"][[0, -1], 3, 1], [0.8, 0.8 * np.exp(-0.5)], atol=1e-5)
    np.testing.assert_allclose(example["hazy"], example["light"], atol=0.51 / 255)


@given(st.integers(0, 10**6), st.sampled_from([None, (0.5, 1.0)]), st.sampled_from([16, 80]))
def test_a_picture_and_its_half_size_map_get_the_same_view(seed, window, size):
    ramp = np.add.outer(np.linspace(0, 0.3, 48), np.linspace(0, 0.7, 64)).astype(np.float32)[..., None]
    half = ramp.reshape(24, 2, 32, 2, 1).mean((1, 3))
    a, b = view([ramp, half], size, Augmentation(window=window), np.random.default_rng(seed))
    assert a.shape == (size, size, 1) and np.abs(a - b).max() < 0.02


def test_native_crops_are_exact_copies():
    picture = np.arange(30 * 40, dtype=np.uint16).reshape(30, 40, 1)
    (crop,) = view([picture], 16, Augmentation(turn=0), np.random.default_rng(3))
    values = np.sort(np.round(crop[..., 0] * 65535), axis=1)
    np.testing.assert_array_equal(values - values[0, 0], picture[:16, :16, 0])


def test_batches_depend_only_on_seed_and_position(scenes):
    records, finish = open_data(scenes), jax.jit(rendered)

    def hazy(seed=0, first=0, count=8, **hosts):
        batches = pipeline.batches(examples(records, SHIPPED, 16, seed), first, count, 4, threads=2, **hosts)
        return np.stack([finish(batch)["hazy"] for batch in batches])

    whole = hazy()
    np.testing.assert_array_equal(hazy(first=5, count=3), whole[5:])
    np.testing.assert_array_equal(hazy(first=1, count=7, workers=2), whole[1:])
    np.testing.assert_allclose(np.hstack([hazy(host=0, hosts=2), hazy(host=1, hosts=2)]), whole, atol=1.01 / 255)
    assert len({x.tobytes() for x in (*whole.reshape(32, -1), *hazy(seed=1).reshape(32, -1))}) == 64


def test_shared_batches_are_freed_by_the_thread_that_drops_them(monkeypatch):
    """Any other would race the garbage collector to close them."""
    threads, unlink = set(), SharedMemory.unlink
    monkeypatch.setattr(SharedMemory, "unlink", lambda x: (threads.add(threading.current_thread()), unlink(x)))
    rows = grain.MapDataset.source([{"x": np.ones(4)}] * 6)
    assert sum(batch["x"].sum() for batch in pipeline.batches(rows, 0, 3, 2, threads=1, workers=1)) == 24
    assert threading.main_thread() in threads
    assert not any(isinstance(thread, multiprocessing.dummy.Process) for thread in threads)


def test_synthesize_writes_a_reproducible_set_that_obeys_the_model(run, refused, scenes):
    for output, seed in (("a", 1), ("b", 1), ("c", 2)):
        assert run("synthesize", scenes, "-o", output, "--copies", 2, "--seed", seed, "--set", "tint=0.8,1.2")[0] == 0
    a, b, c = (Path(output, "hazy/7_haze2.png").read_bytes() for output in "abc")
    assert a == b != c
    assert "--overwrite" in refused("synthesize", scenes, "-o", "a")
    assert "unknown config key fog" in refused("synthesize", scenes, "-o", "d", "--set", "fog=1")

    (row,) = (row for row in csv.DictReader(Path("a/light.csv").read_text().splitlines()) if row["name"] == "7_haze2")
    light = np.array([float(row[colour]) for colour in ("red", "green", "blue")])
    hazy, clear, transmission = (
        np.asarray(Image.open(f"a/{x}.png")) for x in ("hazy/7_haze2", "clear/7", "trans/7_haze2")
    )
    transmission = transmission[..., None] / 65535
    assert np.abs(clear * transmission + 255 * light * (1 - transmission) - hazy).max() < 0.52

    records = {record.name: record for record in open_data("a")}
    assert len(records) == 48 and records["7_haze2"].scene == "7"
    np.testing.assert_allclose(records["7_haze2"].read()["light"].ravel(), light, atol=2e-3)


def test_fewer_copies_leave_one_consistent_set(run, refused, scenes):
    for copies in (3, 1):
        assert run("synthesize", scenes, "-o", "set", "--copies", copies, "--overwrite")[0] == 0
    listed = {row["name"] for row in csv.DictReader(Path("set/light.csv").read_text().splitlines())}
    assert listed == {path.stem for path in Path("set/hazy").iterdir()} == {p.stem for p in Path("set/trans").iterdir()}
    Path("set/hazy/mine.png").touch()
    assert "mine.png is not from these scenes" in refused("synthesize", scenes, "-o", "set", "--overwrite")


@pytest.mark.parametrize("seed", range(16))
def test_views_are_numpys_turns_and_flips(seed):
    picture, rng = np.arange(48, dtype=np.uint8).reshape(4, 4, 3), np.random.default_rng(seed)
    (found,) = view([picture], 4, Augmentation(), np.random.default_rng(seed))
    rng.integers(0, [1, 1]), rng.random()
    turned = np.rot90(picture, rng.integers(4))
    np.testing.assert_allclose(255 * found, turned[:, ::-1] if rng.random() < 0.5 else turned, atol=1e-4)


def test_a_record_prints_without_its_data_set():
    records = pipeline.with_stand_ins(open_data([dict(clear=CLEAR, depth=DEPTH)] * 50))
    assert len(repr(records[0])) < 300


def test_scenes_can_be_mixed_by_their_count():
    arrays = [dict(clear=np.full((8, 8, 3), 255 * (i < 2), "u1"), depth=DEPTH, metres=np.zeros(())) for i in range(10)]
    records = [Record(str(i), str(i), "scene", scene.copy, LABELS, i < 2) for i, scene in enumerate(arrays)]
    for by_count, share in ((False, 0.5), (True, 0.2)):
        settings = pipeline.DataSettings(haze={x: dict(scenes=x) for x in ("indoor", "outdoor")}, by_count=by_count)
        assert np.mean([x["crop"].any() for x in examples(records, settings, 16)[:50]]) == pytest.approx(
            share, abs=0.02
        )


def test_the_light_under_dispersion_explains_the_veil():
    atmosphere = Atmosphere(density=(1, 1), light=(0.6, 0.6), dispersion=(0.3, 0.3))
    example = add_weather(CLEAR * 0, DEPTH * 0 + 0.5, 0, atmosphere, np.random.default_rng(0))
    assert example["hazy"][0, 0, 2] > example["hazy"][0, 0, 0] + 0.1
    np.testing.assert_allclose(example["light"] * (1 - example["transmission"]), example["hazy"], atol=0.6 / 255)


def test_disparity_turns_near_and_far_around(scenes, tmp_path):
    for disparity in (False, True):
        jaxhaze.synthesize(scenes, tmp_path / str(disparity), disparity=disparity)
        transmission = np.asarray(Image.open(tmp_path / str(disparity) / "trans/0_haze1.png"))
        assert (transmission[0, 0] > transmission[-1, 0]) == disparity


@pytest.mark.skipif(sys.platform != "linux", reason="ArrayRecord is built for Linux")
@pytest.mark.parametrize("paired", [False, True])
def test_a_tfds_set_gives_the_same_examples_as_its_folder(run, refused, scenes, tmp_path, monkeypatch, paired):
    if paired:
        jaxhaze.synthesize(scenes, scenes := tmp_path / "pairs", copies=2)
    monkeypatch.setattr("tensorflow_datasets.core.constants.DATA_DIR", str(tmp_path / "tfds"))
    assert run("prepare", scenes, "--name", "my_haze")[0] == 0
    assert list((tmp_path / "tfds/my_haze/1.0.0").glob("*.array_record-*-of-*"))
    assert "exists" in refused("prepare", scenes, "--name", "my_haze")
    assert "not a prepared TFDS set" in refused("evaluate", "tfds:absent", "--predictions", ".")

    loose, named, located = map(open_data, (scenes, "tfds:my_haze", tmp_path / "tfds/my_haze/1.0.0"))
    assert [r.scene for r in loose] == [r.scene for r in named] == [r.scene for r in located]
    expected, found = first_batch(loose, SHIPPED, 32, 8), first_batch(named, SHIPPED, 32, 8, workers=int(paired))
    assert found.keys() == expected.keys() == {"hazy", "clear", "transmission", "light"}
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], atol=0.02)
    assert "tensorflow" not in sys.modules


def test_sharpening_moves_a_soft_depth_edge_onto_the_pictures_edge():
    truth = (np.hypot(*np.ogrid[-30:30, -40:40]) < 18).astype(np.float32)[None]
    soft = ndimage.gaussian_filter(truth, 2)
    sharp = distance.sharpened(soft, (0.2 + 0.6 * truth).repeat(3, 0))
    assert np.abs(np.diff(sharp)).max() > 0.7 > 0.25 > np.abs(np.diff(soft)).max()
    assert np.array_equal(sharp > 0.5, truth > 0.5)


def test_land_beyond_the_horizon_is_as_hazy_as_the_sky_and_cyan_takes_only_red():
    depth = np.concatenate([np.linspace(0, 0.4, 160), np.ones(40)]).astype("f4")[:, None, None].repeat(8, 1)
    atmosphere = Atmosphere(density=(1, 1), horizon=(0.4, 0.4), light=(0.8, 0.8), cyan=(0.2, 0.2))
    example = add_weather(np.zeros((200, 8, 3), "f4"), depth, 0, atmosphere, np.random.default_rng(0))
    np.testing.assert_allclose(example["transmission"], np.exp(-np.minimum(depth / 0.2, 1)), atol=0.01)
    np.testing.assert_allclose(example["light"][0, 0], (0.8 * np.exp(-0.2), 0.8, 0.8), rtol=1e-5)


def test_an_atmosphere_can_keep_its_scenes_own_colours(scenes):
    def clear(recolour, share):
        settings = pipeline.DataSettings(haze={"a": dict(recolour=share)}, augment=dict(recolour=recolour))
        return first_batch(open_data(scenes), settings, 32, 1)["clear"]

    np.testing.assert_array_equal(clear(1, 0), clear(0, 1))
    assert np.abs(clear(1, 1) - clear(0, 1)).mean() > 0.005


def test_haze_beyond_reach_stays_and_the_labels_still_explain_the_picture(clear):
    picture, depth = clear.astype(np.float32) / 255, np.linspace(0, 1, len(clear), dtype="f4")[:, None, None]
    atmosphere = Atmosphere(density=(6, 6), reach=0.25, gap=(0.5, 0.5), gloom=(0.2, 0.2), black=(-0.1, -0.1))
    example = add_weather(picture, depth.repeat(clear.shape[1], 1), 0, atmosphere, np.random.default_rng(0))
    assert 0.22 < example["transmission"].min() < 0.25 and example["transmission"][-1].min() > 0.9
    assert np.ptp(example["clear"][-1]) < 0.02
    np.testing.assert_allclose(example["clear"][0], (0.8 * picture[0] + 0.1) / 1.1, atol=1e-5)
    explained = (example["clear"] - example["light"]) * example["transmission"] + example["light"]
    np.testing.assert_allclose(example["hazy"], explained, atol=0.51 / 255)


def test_the_share_of_haze_that_stays_is_in_the_target():
    atmosphere = Atmosphere(density=(2, 2), light=(0.8, 0.8), stays=0.75)
    example = add_weather(CLEAR, DEPTH, 0, atmosphere, np.random.default_rng(0))
    np.testing.assert_allclose(example["hazy"], 0.8 + (CLEAR - 0.8) * np.exp(-2 * DEPTH), atol=0.51 / 255)
    np.testing.assert_allclose(example["clear"], 0.8 + (CLEAR - 0.8) * np.exp(-1.5 * DEPTH), atol=1e-5)
    np.testing.assert_allclose(example["transmission"], np.exp(-0.5 * DEPTH), atol=1e-5)


@pytest.mark.parametrize(
    ("tones", "amount", "expected"),
    [((0.1, 0.8), 1, (0, 1)), ((0.2, 0.8), 0.5, (0.125, 0.875)), ((0.45, 0.45), 1, (0.5, 0.5))],
)
def test_levels_stretch_a_faded_scene_but_give_a_flat_one_no_contrast(tones, amount, expected):
    scene = np.interp(DEPTH, (0, 1), tones).astype("f4").repeat(3, 2)
    clear = add_weather(scene, DEPTH, 0, Atmosphere(levels=(amount, amount)), np.random.default_rng(0))["clear"]
    np.testing.assert_allclose((clear.min(), clear.max()), expected, atol=1e-5)


def test_an_atmosphere_never_sees_the_scenes_that_it_leaves_out(scenes):
    records = open_data(scenes)

    def first_pictures(records, **atmosphere):
        return first_batch(records, pipeline.DataSettings(haze={"a": atmosphere}), 16, 24)["hazy"]

    kept = [record for record in records if record.name[0] != "1" and record.name != "2"]
    assert len(kept) == 12 and "20" in [record.name for record in kept]
    np.testing.assert_array_equal(first_pictures(records, leave_out=("1*", "2")), first_pictures(kept))
    with pytest.raises(jaxhaze.JaxhazeError, match="no atmosphere"):
        first_pictures(records, leave_out=("*",))


def test_an_open_sky_is_spared_its_share_of_haze_and_the_land_is_not():
    depth = np.array([0.2, 0.8, 1], "f4")[:, None, None].repeat(4, 1)
    atmosphere = Atmosphere(density=(2, 2), open_sky=(0.75, 0.75))
    example = add_weather(np.zeros((3, 4, 3), "f4"), depth, 0, atmosphere, np.random.default_rng(0))
    np.testing.assert_allclose(example["transmission"][:, 0, 0], np.exp([-0.4, -1.6, -0.5]), atol=1e-5)


@given(st.integers(0, 10**6))
def test_a_collage_has_its_depth_edge_where_its_pictures_meet(seed):
    rng = np.random.default_rng(seed)
    near, far = (ndimage.zoom(rng.random((4, 4, 1), "f4"), (8, 8, 1), order=1) for _ in range(2))
    picture, depth = collage((np.ones((32, 32, 3), "f4"), near), (np.zeros((32, 32, 3), "f4"), far), rng)
    front, back = picture[..., :1] > 0.999, picture[..., :1] < 0.001
    assert 0.03 < picture.mean() < 0.6 and near[front].max() < near[back].min()
    assert depth.min() >= 0 and depth[front].max() < 0.51 * depth[back].min() and depth.max() <= 1


@given(st.integers(0, 10**6))
def test_the_far_scene_shows_through_the_pale_parts_of_lace(seed):
    rng = np.random.default_rng(seed)
    near = np.linspace(0, 1, 64, dtype="f4")[:, None, None].repeat(64, 1)
    front = near.transpose(1, 0, 2) * np.array([0, 1, 1], "f4")
    picture, depth = collage((front, near), (np.ones_like(front), np.ones_like(near)), rng, lace=1)
    assert picture[:3, :16, 0].max() < 1e-3 and depth[:3, :16].max() < 0.1
    assert picture[:, 54:].min() == 1 and depth[:, 54:].min() > 0.999


def clear_crops(pictures, augment, **atmosphere):
    arrays = [dict(clear=picture, depth=DEPTH, metres=np.zeros(())) for picture in pictures]
    records = [Record(str(i), str(i), "scene", scene.copy, LABELS) for i, scene in enumerate(arrays)]
    return first_batch(records, pipeline.DataSettings(haze={"a": atmosphere}, augment=augment), 16, 200)["clear"]


def test_collages_come_at_their_rate():
    greys = [np.full((12, 16, 3), level, np.uint8) for level in range(0, 250, 5)]
    mixed = np.ptp(clear_crops(greys, dict(collage=0.3)), (1, 2, 3)) > 0.01
    assert 0.2 < mixed.mean() < 0.4


def test_grey_examples_come_at_their_rate_and_are_the_coloured_ones_without_their_colour(scenes):
    def batch(**augment):
        settings = pipeline.DataSettings(haze={"a": dict(warmth=(0.5, 1))}, augment=augment)
        return first_batch(open_data(scenes), settings, 16, 200)

    coloured, mixed = batch(), batch(grey=0.3)
    grey = np.ptp(mixed["light"], axis=-1).max((1, 2)) == 0
    assert 0.2 < grey.mean() < 0.4
    for name, pictures in coloured.items():
        np.testing.assert_allclose(mixed[name][~grey], pictures[~grey], atol=1e-6)
        assert np.abs(mixed[name][grey] - pictures[grey].mean(-1, keepdims=True)).max() < 1e-6


def test_an_atmosphere_can_take_close_ups_and_the_palest_of_them():
    ramp = np.broadcast_to(np.arange(256, dtype=np.uint8)[:, None], (192, 256, 3))
    anywhere, palest = (clear_crops([ramp], dict(window=(1, 1)), window=(0.2, 0.2), palest_of=n) for n in (1, 7))
    np.testing.assert_allclose(np.ptp(palest, (1, 2, 3)), 0.2, atol=0.02)
    # The largest of n uniform draws has the mean n / (n + 1).
    np.testing.assert_allclose([anywhere.mean(), palest.mean()], [0.5, 0.1 + 0.8 * 7 / 8], atol=0.04)


def test_colour_pictures_are_cropped_as_their_channels_are(clear):
    whole, *channels = view([clear, *np.dsplit(clear, 3)], 40, Augmentation(window=(0.3, 1)), np.random.default_rng(0))
    np.testing.assert_array_equal(whole, np.dstack(channels))
