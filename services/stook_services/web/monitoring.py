"""/healthz and /metrics."""

from collections import Counter
from collections.abc import Iterator

import prometheus_client as prometheus
from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.registry import Collector

from stook_messages.errors import StookError
from stook_services.web.parameters import Here
from stook_services.web.views.context import Home
from stook_services.web.views.overview import overview

router = APIRouter()


class Monitor(Collector):
    """The home page's figures, and the time that requests take."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self.registry = prometheus.CollectorRegistry()
        self.registry.register(self)
        prometheus.ProcessCollector(registry=self.registry)
        self.seconds = prometheus.Histogram(
            "stook_web_request_seconds", "Time a request", ["status"], registry=self.registry
        )

    def collect(self) -> Iterator[Gauge]:
        view = overview(self._home)
        states = Counter(each.status for each in (*view.running, *view.failed))
        harvests = Gauge(
            "stook_harvests", "Harvests unfinished or lately failed", labels=["status"]
        )
        for status in ("requested", "running", "stopping", "paused", "completed failure"):
            harvests.add_metric([status], states[status])
        yield harvests
        for name, text, value in (
            ("disk_free_bytes", "Free on the disk of STOOK_HOME", view.disk.free_bytes),
            ("disk_days_left", "Until harvests pause", view.disk.days_left),
            ("seeds_to_check", "Seeds silent, renamed or warned of", len(view.seeds)),
            ("parked_messages", "Parked", None if view.parked is None else len(view.parked)),
        ):
            if value is not None:
                yield Gauge(f"stook_{name}", text, value=value)
        gauges = [
            Gauge(f"stook_collection_{name}", text, labels=["collection"])
            for name, text in (
                ("posts", "Posts in the console's index"),
                ("warcs_unindexed", "WARCs that the console has yet to index"),
                ("open_gaps", "Gaps that are not refilled"),
                ("last_success_seconds", "Unix time of the last successful run; 0 if none"),
            )
        ]
        for each in view.collections:
            success = each.last_success.timestamp() if each.last_success else 0
            values = each.posts, each.index.warcs_behind, each.open_gaps, success
            for gauge, figure in zip(gauges, values, strict=True):
                gauge.add_metric([each.id], figure)
        yield from gauges


@router.get("/healthz", response_class=PlainTextResponse)
def health(home: Here) -> Response:
    """200 while the store answers, else 503. It needs no password."""
    try:
        home.store.head("", settle=False)
    except StookError:
        return PlainTextResponse("no store\n", 503)
    return PlainTextResponse("ok\n")


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request) -> Response:
    """For Prometheus."""
    text = prometheus.generate_latest(request.app.state.monitor.registry)
    return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")
