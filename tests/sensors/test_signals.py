from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.covariance import empirical_covariance

import faultwise
from faultwise.config.sources import configure
from faultwise.errors import UnusableSample
from faultwise.formats.recording import Recording
from faultwise.members.kinds.linear import shrunk_discriminants
from faultwise.sensors.signal import convolutions, descriptors
from faultwise.sensors.signal.augmentation import SignalAugmentation, noise_floor
from faultwise.sensors.signal.preparation import SignalPreparation
from faultwise.simulate import bearings

RNG = np.random.default_rng(0)


def tones(rate, seconds=1, extra=0):
    time = np.arange(rate * seconds) / rate
    values = [np.sin(2 * np.pi * 50 * time) + extra * np.sin(2 * np.pi * 900 * time), 100 + time]
    return Recording(np.array(values, np.float32), ["Current (A)", "heat"], rate)


def fitted(*recordings, **physics):
    config = configure({"physics": physics})
    preparation = SignalPreparation.fit(recordings, config)
    return preparation, SignalAugmentation(preparation, config.physics, 0)


def test_all_are_brought_to_the_lowest_rate_without_aliasing():
    preparation, _ = fitted(tones(4000), tones(1000))
    slow, fast = preparation.scaled(tones(1000)), preparation.scaled(tones(4000, extra=1))
    assert preparation.rate_hz == 1000
    np.testing.assert_allclose(fast[:, 20:-20], slow[:, 20:-20], atol=0.01)


def test_resampling_leaves_no_mark_on_the_spectrum():
    noise = descriptors.resample(RNG.normal(size=(1, 400_000)), 0.25)
    power = descriptors.welch(noise, 64)[0, 2:]
    assert power.min() > 0.85 * power.max()


def test_channels_are_matched_by_name_and_keep_their_amplitude():
    plain = tones(1000)
    preparation, _ = fitted(plain)
    shuffled = Recording(plain.values[[1, 1, 0]] * [[1], [9], [2]], ["HEAT", "spare", "current_a"], 1000)
    preparation.prepare(shuffled, [])
    np.testing.assert_allclose(preparation.scaled(shuffled).std(1), [2, 1], rtol=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"names": ["voltage", "heat"]}, "no channel Current"),
        ({"rate_hz": 900}, "below the model's 1000 Hz"),
        ({"rate_hz": None}, "no sampling rate"),
        ({"filled": 0.2}, "20% of a channel is missing"),
    ],
)
def test_a_recording_that_does_not_match_is_unusable(change, message):
    with pytest.raises(UnusableSample, match=message):
        fitted(tones(1000))[0].prepare(replace(tones(1000), **change), [])


def currents(count, seed, tone=1):
    rng = np.random.default_rng(seed)
    waves = tone * np.sin(np.arange(500) / 7 + rng.uniform(0, 7, (count, 1, 1)))
    return [Recording(one, ["current"], None) for one in waves + rng.normal(0, 0.1, waves.shape)]


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        (lambda values: RNG.normal(values.mean(), values.std(), values.shape), "is noise"),
        (lambda values: RNG.uniform(-1, 1, values.shape), "is noise"),
        (lambda values: values.clip(max=0.7), "is clipped"),
        (lambda values: np.where(np.arange(500) < 300, values, 0.1), "is stuck"),
    ],
)
def test_a_failed_sensor_is_doubted_and_a_sound_one_is_not(failure, reason):
    preparation, _ = fitted(*currents(20, 0))
    for recording in currents(60, 1):
        failed = replace(recording, values=failure(recording.values))
        assert preparation.prepare(recording, []).doubt == ""
        assert f"channel current {reason}" in preparation.prepare(failed, []).doubt


def test_noise_is_not_doubted_by_a_model_that_learned_from_noise_or_stored_no_symptoms():
    earlier = replace(fitted(*currents(20, 0))[0], worst_symptoms=[])
    for preparation in (fitted(*currents(20, 0, tone=0))[0], earlier):
        assert not any(preparation.prepare(one, []).doubt for one in currents(60, 1, tone=0))


def test_by_default_only_noise_is_added():
    _, augmentation = fitted(tones(1000))
    assert list(augmentation.assumptions) == ["noise"]
    np.testing.assert_array_equal(augmentation.measured(tones(1000), 0, 1).values, tones(1000).values)


def test_the_noise_floor_is_found_under_a_loud_tone():
    noisy = tones(8000).values[:1] * 50 + RNG.normal(0, 0.02, 8000)
    assert noise_floor(noisy).item() == pytest.approx(0.02, rel=0.06)


def views(**physics):
    _, augmentation = fitted(tones(1000), **physics)
    return [augmentation.measured(tones(1000), 0, view).values for view in range(1, 40)]


def test_declared_changes_stay_within_their_tolerance():
    gains = [view[1, 0] / 100 for view in views(gain=0.1)]
    assert 0.9 <= min(gains) < 0.93 and 1.07 < max(gains) <= 1.1
    pitches = [abs(np.fft.rfft(view[0], 10_000)).argmax() / 10 for view in views(speed=0.1)]
    assert 44.9 <= min(pitches) < 47 and 53 < max(pitches) <= 55.1
    weakened = [view[0].std() * 2**0.5 for view in views(response_db=6)]
    assert 0.5 <= min(weakened) < 0.9 and max(weakened) < 1.001


def test_nothing_is_reversed_flipped_or_cut_unless_declared():
    for view in views(trigger_jitter=0.1, redundant_channels=True):
        assert np.ptp(view[1]) == 0 or (view[1, 0], view[1, -1]) == pytest.approx((100, 100.999))
    assert {view[1, 0] > view[1, -1] for view in views(reversible=True)} == {True, False}
    assert {view[1, 0] for view in views(sign_symmetric=True)} == {100, -100}


@pytest.mark.parametrize("fault", bearings.FAULTS)
def test_the_envelope_spectrum_peaks_at_the_bearings_fault_frequency(fault):
    batch = bearings.Batch.draw(RNG)
    peaks = descriptors.envelope(bearings.simulate(batch, fault, 1, RNG)[0][None], bearings.SAMPLES)
    edges = np.geomspace(*descriptors.ENVELOPE_RANGE, descriptors.ENVELOPE_BANDS + 1)
    found = (
        np.unique((edges * bearings.SAMPLES).astype(int))[peaks.argmax()]
        * bearings.RATE_HZ
        / bearings.SAMPLES
    )
    assert found == pytest.approx(batch.shaft_hz * bearings.ORDERS[fault], rel=0.05)


def test_convolution_features_are_those_of_a_plain_convolution():
    values = RNG.normal(size=(1, 200)).astype(np.float32)
    banks = convolutions.draw_banks([values], RNG)
    bank, dilation = 9, banks["dilations"][9]
    kernel = np.zeros(8 * dilation + 1)
    kernel[::dilation] = banks["filters"][bank, 0]
    response = np.correlate(np.pad(values[0], 4 * dilation, "edge"), kernel)
    share = convolutions.convolve(values, **banks)[bank * convolutions.FILTERS]
    assert share == pytest.approx(np.mean(response > banks["thresholds"][0, bank, 0]), abs=0.006)


@pytest.mark.parametrize("count", [12, 90])
def test_the_discriminant_is_the_closed_form(count):
    labels = np.arange(count) % 2
    rows = RNG.normal(size=(count, 20)) + labels[:, None]
    means = np.array([rows[labels == label].mean(0) for label in (0, 1)])
    within = empirical_covariance(rows - means[labels])
    variance = np.diag(within) + 0.1 * np.diag(within).mean()
    expected = np.linalg.solve(within + 3 * np.diag(variance), means[1] - means[0])
    ((weights, bias),) = shrunk_discriminants(rows, labels, [3])
    ratio = np.diff(weights)[:, 0] / expected
    np.testing.assert_allclose(ratio, ratio[0], rtol=1e-3)
    assert np.diff(means.mean(0) @ weights + bias).item() == pytest.approx(0, abs=1e-5)


def test_a_burst_in_one_window_of_a_long_recording_is_found(tiny):
    def recordings(count, seed):
        rng = np.random.default_rng(seed)
        arrays = [rng.normal(size=rng.integers(30_000, 50_000)) for _ in range(count)]
        for array in arrays[::2]:
            start = rng.integers(len(array) - 500)
            array[start : start + 500] += 8 * np.sin(np.arange(500))
        return arrays, ["burst", "good"] * (count // 2)

    config = tiny | {"training.epochs": 1, "physics.speed": 0.1, "training.views": 2}
    faultwise.train(*recordings(18, 0), config=config, out="m", track=False, verbose=False)
    arrays, labels = recordings(10, 1)
    assert faultwise.load("m").predict(arrays).label.tolist() == labels


def test_signals_go_through_the_same_commands(cli, options):
    assert cli("simulate", "--kind", "signal", "--out", "d", "--count", 90).exit_code == 0
    with Path("d/samples/bearing-0000.csv").open("r+") as file:
        file.write("time_s,other_sensor_g")
    result = cli("train", "d", "--out", "m", *options)
    assert result.exit_code == 3 and "bearing-0000.csv: no channel acceleration_g" in result.stderr
    assert "envelope spectrum" in Path("m/report.html").read_text() and "simulated" in result.stderr
    assert cli("simulate", "--kind", "signal", "--out", "new", "--count", 90, "--seed", 1).exit_code == 0
    assert faultwise.evaluate("m", "new", verbose=False)["auroc"]["value"] > 0.9
    assert cli("predict", "m", "d/samples", "--out", "p.csv").exit_code == 3


def test_noise_never_passes_a_model_without_a_network(tiny):
    rng, time = np.random.default_rng(0), np.linspace(0, 1, 200)
    arrays = [np.sin(3 * time) + (row % 3 == 0) * time + rng.normal(0, 0.05, 200) for row in range(150)]
    faultwise.train(arrays, ["ramp", "good", "good"] * 50, config=tiny, out="m", track=False, verbose=False)
    model, white = faultwise.load("m"), rng.normal(size=(60, 200))
    noise = [*white[:30], *white[30:].cumsum(1)]  # the second half is smooth, so only novelty can tell
    noise = [(one - one.mean()) / one.std() * arrays[1].std() + arrays[1].mean() for one in noise]
    assert model.main.network is None and "pass" not in set(model.predict(noise).decision)
    assert (model.predict(arrays[1::3]).decision == "pass").mean() > 0.8


def test_levels_of_parts_are_their_plain_statistics():
    values = RNG.normal(size=(2, 101))
    parts = np.array_split(values, descriptors.SEGMENTS, axis=1)
    expected = np.ravel([[one.mean(1), one.std(1), one.min(1), one.max(1)] for one in parts])
    np.testing.assert_allclose(descriptors.levels(values)[-len(expected) :], expected)
