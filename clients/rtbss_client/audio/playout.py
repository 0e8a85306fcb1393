"""Between a room's clock and that of a sound card or a call."""

import threading

import numpy as np

from rtbss_client.audio.interpolate import Interpolator
from rtbss_client.items import Floats

RATE = 48_000  # Hz; what every sound card and conferencing program takes
CUSHION = 0.08  # s kept in hand, against uneven arrival and uneven reading
EXCESS = 0.25  # s beyond the cushion, at which the backlog is dropped and not played off
SMOOTHING = 1.0  # s over which the amount in hand is averaged
SETTLING = 8.0  # s in which a surplus or a shortfall is played off
SURPLUS = 0.03  # s beyond the cushion, at which a silence is shortened
MOST_DRIFT = 0.005  # the largest change of speed; under a tenth of a semitone


class Playout:
    """One thread pushes at the room's pace, and another pulls at its own.

    The speed follows the amount in hand, so the delay holds however the two clocks drift.
    """

    def __init__(self, channels: int) -> None:
        self._channels = channels
        self._lock = threading.Lock()
        self._begin(RATE)

    def _begin(self, rate: int) -> None:
        self._rate, self._interpolate = rate, Interpolator(rate, RATE)
        self._position = float(self._interpolate.reach)
        self._held: Floats = np.zeros((self._channels, self._interpolate.reach), np.float32)
        self._playing, self._average = False, CUSHION

    def push(self, channels: Floats, rate: int) -> None:
        """Add audio shaped (channels, samples)."""
        with self._lock:
            if rate != self._rate:
                self._begin(rate)
            self._held = np.concatenate([self._held, channels], axis=1)
            if self._in_hand() > CUSHION + EXCESS:
                self._advance((self._in_hand() - CUSHION) * rate)

    def pull(self, count: int) -> Floats:
        """`count` samples at `RATE`, shaped (samples, channels): silence if there are too few."""
        with self._lock:
            in_hand, seconds = self._in_hand(), count / RATE
            if in_hand < (seconds * (1 + MOST_DRIFT) if self._playing else CUSHION):
                self._playing, self._average = False, CUSHION
                return np.zeros((count, self._channels), np.float32)
            self._playing = True
            self._average += (in_hand - self._average) * seconds / SMOOTHING
            if (surplus := min(self._average, in_hand) - CUSHION) > SURPLUS:
                self._skip_silence(surplus)
            drift = min(max((self._average - CUSHION) / SETTLING, -MOST_DRIFT), MOST_DRIFT)
            step = self._rate / RATE * (1 + drift)
            audio = self._interpolate(self._held, self._position, step, count)
            self._advance(step * count)
            return np.ascontiguousarray(audio.T)

    def _skip_silence(self, seconds: float) -> None:
        samples = seconds * self._rate
        if not self._held[:, : int(self._position + samples) + self._interpolate.reach].any():
            self._advance(samples)
            self._average -= seconds

    def _in_hand(self) -> float:
        return float(self._held.shape[1] - self._interpolate.reach - self._position) / self._rate

    def _advance(self, samples: float) -> None:
        used = int(self._position + samples) - self._interpolate.reach
        self._held, self._position = self._held[:, used:], self._position + samples - used
