package dev.postern.control.telemetry;

import dev.postern.policy.Policy;
import dev.postern.policy.Verdict;
import dev.postern.proxy.Sidecar;
import dev.postern.proxy.log.Decision;
import dev.postern.proxy.status.Metrics;
import java.time.Instant;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.TimeUnit;
import java.util.function.LongSupplier;

/** Sends the sidecar's counters by OTLP, under OpenSandbox's names. All of it runs on the data plane's event loop. */
final class MetricsExport {
    private final Instant start = Instant.now();
    private final HostLoad host = new HostLoad();
    private final Map<String, Long> failedLookups = new TreeMap<>();
    private final Poster poster;
    private final TelemetrySettings settings;
    private final Sidecar sidecar;
    private final LongSupplier failedUpdates;
    private long deniedLookups;

    MetricsExport(Poster poster, TelemetrySettings settings, Sidecar sidecar, LongSupplier failedUpdates) {
        this.poster = poster;
        this.settings = settings;
        this.sidecar = sidecar;
        this.failedUpdates = failedUpdates;
    }

    void observe(Decision decision) {
        String error = decision.error();
        if (decision.event() != Decision.Event.DNS) {
            return;
        }
        if (decision.verdict() instanceof Verdict.Deny && !decision.isNoise()) {
            deniedLookups++;
        } else if (error != null) {
            failedLookups.merge(error.startsWith("timeout") ? "timeout" : "upstream_error", 1L, Long::sum);
        }
    }

    /** The values are cumulative, so an export that fails needs no retry. */
    void scheduleNext() {
        poster.loop().schedule(this::export, settings.exportInterval().toMillis(), TimeUnit.MILLISECONDS);
    }

    private void export() {
        poster.post(Map.of("Content-Type", "application/x-protobuf"), collect()).addListener(_ -> scheduleNext());
    }

    private byte[] collect() {
        Metrics metrics = sidecar.metrics();
        Policy policy = sidecar.decider().policy();
        OtlpRequest request = new OtlpRequest(settings.attributes(), start);
        Metrics.Histogram lookups = metrics.dnsUpstreamSeconds();
        request.histogram("dns.query.duration", "s", lookups.bounds(), lookups.counts(), lookups.sum());
        request.counter("dns.query.failed_total", "reason", failedLookups);
        request.counter("policy.denied_total", deniedLookups);
        request.counter("nftables.updates.count", metrics.firewallUpdates());
        request.counter(
                "nftables.updates.failed_total", "operation", Map.of("static_apply", failedUpdates.getAsLong()));
        request.gauge(
                "nftables.rules.count",
                "{element}",
                policy.allow().size() + policy.deny().size());
        request.gauge("system.memory.usage_bytes", "By", host.memoryInUse());
        request.gauge("system.cpu.utilization", "1", host.processorShare());
        return request.toBytes();
    }
}
