"""What Prometheus is told. No label or value comes from a caller's words."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from wfstasr.results.result import Result

_LATENCIES = (0.005, 0.01, 0.025, 0.05, 0.1, 0.2, 0.5, 1, 2.5, 5, 15, 60)
_MEMORY_SECONDS = 600  # of audio, over which the real-time factor is taken


class Metrics:
    """Only the event loop may use it."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, help: str, *labels: str) -> Counter:
            return Counter(f"wfstasr_{name}", help, labels, registry=registry)

        self.streams = Gauge("wfstasr_streams", "Callers now", ["protocol"], registry=registry)
        self.calls = counter("calls", "Callers so far", "protocol")
        self.refusals = counter("refusals", "Callers that were given an error", "reason")
        self._results = counter("results", "Final results")
        self._rejections = counter("rejections", "Results that a grammar rejected")
        self._audio = counter("audio_seconds", "Audio that has been decoded")
        self._work = counter("decoding_seconds", "Time that was spent on it")
        self._latency = Histogram(
            "wfstasr_latency_seconds",
            "From an utterance's last input to its result",
            ["protocol"],
            buckets=_LATENCIES,
            registry=registry,
        )
        self._recent_audio = self._recent_work = 0.0
        factor = Gauge(
            "wfstasr_real_time_factor", "Recent decoding time over audio time", registry=registry
        )
        factor.set_function(lambda: self._recent_work / (self._recent_audio or 1))

    def note_work(self, audio_seconds: float, work_seconds: float) -> None:
        self._audio.inc(audio_seconds)
        self._work.inc(work_seconds)
        kept = max(0, 1 - audio_seconds / _MEMORY_SECONDS)
        self._recent_audio = kept * self._recent_audio + audio_seconds
        self._recent_work = kept * self._recent_work + work_seconds

    def note_result(self, result: Result, protocol: str, latency: float) -> None:
        self._results.inc()
        self._rejections.inc(not result.accepted)
        self._latency.labels(protocol).observe(latency)
