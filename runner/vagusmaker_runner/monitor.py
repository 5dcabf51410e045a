"""A daemon's health and metrics."""

from collections.abc import Callable, Iterable, Mapping

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

# One number, or one for each value of the metric's label.
MetricReader = Callable[[], float | Mapping[str, float]]
_Family = type[GaugeMetricFamily | CounterMetricFamily]


class Monitor:
    """Health and each metric are functions, which the metrics server's thread calls on each request."""

    def __init__(self, name: str) -> None:
        self.name = name
        # What is wrong now, by topic. The daemon is healthy when this is empty.
        self.troubles: Callable[[], Mapping[str, str]] = lambda: {"start": "it is still starting"}
        self._metrics: list[tuple[_Family, str, str, MetricReader, str]] = []
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        self.gauge("healthy", "1 if /health reports no trouble", lambda: not self.troubles())

    def gauge(self, name: str, meaning: str, read: MetricReader, label: str = "") -> None:
        self._metrics.append((GaugeMetricFamily, name, meaning, read, label))

    def counter(self, name: str, meaning: str, read: MetricReader, label: str = "") -> None:
        self._metrics.append((CounterMetricFamily, name, meaning, read, label))

    def collect(self) -> Iterable[Metric]:
        for family, name, meaning, read, label in self._metrics:
            metric = family(f"vagusmaker_{self.name}_{name}", meaning, labels=[label] if label else [])
            value = read()
            for key, number in dict(value).items() if isinstance(value, Mapping) else [("", value)]:
                metric.add_metric([key] if label else [], float(number))
            yield metric
