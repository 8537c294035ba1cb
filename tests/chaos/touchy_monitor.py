"""The live monitor, with a planted bug: a batch throws if it holds ECG at one sample rate."""

from heartward.until_stopped import stop_event
from heartward_analysis.ecg import EcgAnalyser
from heartward_cloud.monitor.live import LiveMonitor
from heartward_cloud.services import open_services

POISON_RATE_HZ = 333


class TouchyAnalyser(EcgAnalyser):
    def __init__(self, models_dir):
        super().__init__(models_dir)
        self._poisoned = set()

    def open(self, key, sample_rate_hz, **options):
        super().open(key, sample_rate_hz, **options)
        if sample_rate_hz == POISON_RATE_HZ:
            self._poisoned.add(key)

    def step(self):
        self._throw_for(self._poisoned)
        return super().step()

    def close(self, key):
        self._throw_for(self._poisoned & {key})
        return super().close(key)

    def _throw_for(self, keys):
        if keys:
            raise ArithmeticError("the planted bug")


if __name__ == "__main__":
    stop = stop_event()
    with open_services() as services:
        LiveMonitor(services, TouchyAnalyser).run(stop)
