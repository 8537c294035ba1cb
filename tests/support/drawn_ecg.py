"""ECG drawn from bell curves, with every beat exactly where a test puts it."""

import numpy as np

RATE_HZ = 250
# Each wave's time from the R peak, width and microvolts.
P_WAVE = [(0.0, 0.022, 140)]
NORMAL = [(-0.025, 0.008, -110), (0.0, 0.011, 1100), (0.028, 0.009, -250), (0.25, 0.045, 280)]
VENTRICULAR = [(0.0, 0.036, -1500), (0.085, 0.03, 250), (0.21, 0.055, 520)]


def beats(start_s, end_s, bpm):
    return np.arange(start_s + 0.4, end_s, 60 / bpm)


def draw(duration_s, normal=(), ventricular=(), *, p_waves=None, p_to_r_s=0.15, rate_hz=RATE_HZ):
    """By default each normal beat has its P wave."""
    times_s = np.arange(round(duration_s * rate_hz)) / rate_hz
    microvolts = np.random.default_rng(0).normal(0, 6, len(times_s)) + 40 * np.sin(1.5 * times_s)
    p_waves = np.asarray(normal) - p_to_r_s if p_waves is None else p_waves
    for shape, centres_s in ((P_WAVE, p_waves), (NORMAL, normal), (VENTRICULAR, ventricular)):
        for centre_s in centres_s:
            near = slice(*np.searchsorted(times_s, (centre_s - 0.3, centre_s + 0.6)))
            for offset_s, width_s, height in shape:
                microvolts[near] += height * np.exp(
                    -0.5 * ((times_s[near] - centre_s - offset_s) / width_s) ** 2
                )
    return microvolts


def kinds(result):
    return [alert.kind.value for alert in result.alerts]


def only(result, kind):
    """The result's one alert of a kind."""
    [alert] = [alert for alert in result.alerts if alert.kind == kind]
    return alert
