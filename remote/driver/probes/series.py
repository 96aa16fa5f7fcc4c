import contextlib

from ... import prometheus
from ..ledger import Columns
from .base import Probe


class PrometheusSeries(Probe):
    def sample_slowly(self) -> Columns:
        if not self.spec.prometheus_url or not self.spec.prometheus_series:
            return {}
        import http.client
        import urllib.request

        text = ""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for url in self.spec.prometheus_url.split():
            with contextlib.suppress(OSError, http.client.HTTPException), opener.open(url, timeout=2) as reply:
                text += reply.read().decode(errors="replace") + "\n"
        return {series: prometheus.total(text, series) for series in self.spec.prometheus_series}
