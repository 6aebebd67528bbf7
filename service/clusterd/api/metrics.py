"""What Prometheus reads."""

from prometheus_client import CollectorRegistry, Gauge, Histogram, ProcessCollector, generate_latest

from clusterd.storage.store import Store

BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 600)
METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}


class PrometheusMetrics:
    """Collects request times, job counts and this process's own figures."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        labels = ["method", "route", "status"]
        self._requests = Histogram(
            "clusterd_request_seconds", "Time to answer a request.", labels, buckets=BUCKETS, registry=self._registry
        )
        self._jobs = Gauge(
            "clusterd_jobs", "Jobs in the database, over all replicas.", ["status"], registry=self._registry
        )
        self._series: dict[tuple[str, str, int], Histogram] = {}  # `labels` takes a lock and several microseconds

    def observe(self, method: str, route: str, status: int, seconds: float) -> None:
        """Records how long one request took."""
        key = method if method in METHODS else "other", route, status
        if key not in self._series:
            self._series[key] = self._requests.labels(*key)
        self._series[key].observe(seconds)

    def render(self, store: Store) -> bytes:
        """Returns all metrics in Prometheus's text format, with the jobs counted now."""
        for status, count in store.queue.counts().items():
            self._jobs.labels(status).set(count)
        return generate_latest(self._registry)
