"""The process's metrics, through the OpenTelemetry SDK. Values are read when asked for, so the hot path only adds."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from importlib.metadata import version
from itertools import accumulate

from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.metrics import CallbackOptions, Observation
from opentelemetry.sdk.metrics import Exemplar, MeterProvider
from opentelemetry.sdk.metrics import export as sdk
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector
from prometheus_client.samples import Exemplar as PrometheusExemplar

from otelk8s.gateway.activity import BOUNDS, RecentActivity
from otelk8s.gateway.catalog import METRICS, prometheus_name
from otelk8s.model.records import SCOPE
from otelk8s.model.timestamps import SECOND

Values = Mapping[tuple[str, ...], float]  # a metric's name, then its label values

_VERSION = version("otelk8s")
_HISTOGRAM = "slow_request.duration"


class Metrics:
    """Serves the counters and gauges of the catalog to Prometheus and to an OTLP exporter."""

    def __init__(self, activity: RecentActivity, gauges: Callable[[], Values]) -> None:
        self._activity = activity
        self._gauges = gauges
        self._values: Values = {}
        self._started = time.time_ns()
        self._registry = CollectorRegistry()
        self._registry.register(_SlowRequests(activity))
        self._registry.register(ProcessCollector(registry=None))
        self._otlp = sdk.InMemoryMetricReader()
        prometheus = PrometheusMetricReader(scope_info_enabled=False, registry=self._registry)
        self._resource = Resource.create({"service.name": "otelk8s", "service.version": _VERSION})
        self._provider = MeterProvider([prometheus, self._otlp], self._resource, shutdown_on_exit=False)
        meter = self._provider.get_meter(SCOPE)
        makers: dict[str, Callable[..., object]] = {
            "counter": meter.create_observable_counter,
            "gauge": meter.create_observable_gauge,
        }
        for name, metric in METRICS.items():
            if make := makers.get(metric.kind):
                make(f"otelk8s.{name}", [partial(self._observe, name)], metric.unit, metric.description)

    def _read(self) -> None:
        telemetry = self._activity.telemetry
        kept = [problem.data_kept for problem in telemetry.current_problems().values()]
        values: dict[tuple[str, ...], float] = {
            **telemetry.counts,
            **self._gauges(),
            **{("certificate.expiry.timestamp", use): expiry for use, expiry in telemetry.certificates.items()},
            ("problems", "kept"): kept.count(True),
            ("problems", "lost"): kept.count(False),
            ("build.info", _VERSION): 1,
        }
        for read in telemetry.gauges:
            values.update(read())
        self._values = values

    def _observe(self, name: str, _: CallbackOptions) -> Iterator[Observation]:
        labels = METRICS[name].labels
        for key, value in self._values.items():
            if key[0] == name:
                yield Observation(value, dict(zip(labels, key[1:], strict=True)))

    def exposition(self, accept: str) -> tuple[bytes, str]:
        """Exemplars need OpenMetrics, which Prometheus asks for."""
        self._read()
        encode, content_type = choose_encoder(accept)
        return encode(self._registry), content_type

    def collect(self) -> sdk.MetricsData:
        """Every metric, for an OTLP exporter."""
        self._read()
        data = self._otlp.get_metrics_data()
        resources = data.resource_metrics if data else ()
        metrics = [metric for each in resources for scope in each.scope_metrics for metric in scope.metrics]
        if self._activity.durations:
            metrics.append(self._histogram())
        scope = sdk.ScopeMetrics(InstrumentationScope(SCOPE), metrics, "")
        return sdk.MetricsData([sdk.ResourceMetrics(self._resource, [scope], "")])

    def _histogram(self) -> sdk.Metric:
        metric = METRICS[_HISTOGRAM]
        points = [
            sdk.HistogramDataPoint(
                dict(zip(metric.labels, labels, strict=True)), self._started, time.time_ns(),
                sum(each.counts), each.total, each.counts, BOUNDS, None, None,
                [
                    Exemplar({}, seconds, instant, int.from_bytes(span_id), int.from_bytes(trace_id))
                    for seconds, trace_id, span_id, instant in each.exemplars.values()
                ],
            )
            for labels, each in self._activity.durations.items()
        ]  # fmt: skip
        data = sdk.Histogram(points, sdk.AggregationTemporality.CUMULATIVE)
        return sdk.Metric(f"otelk8s.{_HISTOGRAM}", metric.description, metric.unit, data)


class _SlowRequests(Collector):
    """Given to Prometheus directly, since the SDK's exporter leaves exemplars out."""

    def __init__(self, activity: RecentActivity) -> None:
        self._activity = activity

    def collect(self) -> Iterable[HistogramMetricFamily]:
        metric = METRICS[_HISTOGRAM]
        family = HistogramMetricFamily(prometheus_name(_HISTOGRAM), metric.description, labels=metric.labels)
        for labels, each in self._activity.durations.items():
            exemplars = {
                bucket: PrometheusExemplar({"trace_id": trace_id.hex()}, seconds, instant / SECOND)
                for bucket, (seconds, trace_id, _, instant) in each.exemplars.items()
            }
            bounds = zip([*map(str, BOUNDS), "+Inf"], accumulate(each.counts), strict=True)
            buckets = [(*pair, exemplars[at]) if at in exemplars else pair for at, pair in enumerate(bounds)]
            family.add_metric(labels, buckets, each.total)
        return [family]
