package dev.postern.proxy.status;

import dev.postern.policy.Policy;
import dev.postern.policy.Version;
import dev.postern.proxy.log.Decision.Event;
import dev.postern.proxy.upload.Uploads;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.ToLongFunction;

/** Renders /metrics in Prometheus's text format. */
public final class PrometheusText {
    private final StringBuilder text = new StringBuilder();
    private String family = "";

    private PrometheusText() {}

    /** A sandbox that shares its process is told nothing about that process. */
    static String render(Status status, Metrics metrics, boolean ownsProcess) {
        PrometheusText page = new PrometheusText();
        page.state(List.of(status), metrics, status.logError() == null);
        page.uploads(status.uploads());
        page.decisions(metrics);
        page.dns(metrics);
        if (ownsProcess) {
            page.process();
        }
        return page.text.toString();
    }

    /** For many sandboxes together. The number of series does not grow with theirs. */
    public static String ofAll(List<Status> sandboxes, Metrics total, boolean logWritable) {
        PrometheusText page = new PrometheusText();
        long ready = sandboxes.stream().filter(Status::ready).count();
        page.gauge("postern_sandboxes", "Pods that this process enforces for. One that is not ready is cut off.")
                .sample(label("ready", "true"), ready)
                .sample(label("ready", "false"), sandboxes.size() - ready);
        page.state(sandboxes, total, logWritable);
        page.gauge("postern_sandboxes_near_upload_limit", "Pods with less than a tenth of some maxUpload left.")
                .value(sandboxes.stream()
                        .filter(status -> status.uploads().stream()
                                .anyMatch(usage ->
                                        usage.left() < usage.cap().limit().bytes() / 10.0))
                        .count());
        page.decisions(total);
        page.dns(total);
        page.process();
        return page.text.toString();
    }

    private void state(List<Status> all, Metrics metrics, boolean logWritable) {
        gauge("postern_build_info", "Always 1; the label is the version.")
                .sample(label("version", Version.current()), 1);
        gauge("postern_ready", "1 while the sidecar enforces and its control API, if any, listens.")
                .value(all.stream().allMatch(Status::ready) ? 1 : 0);
        gauge("postern_open_connections", "Connections that the proxy holds.").value(sum(all, Status::openConnections));
        gauge("postern_learned_addresses", "Entries in the ledger.").value(sum(all, Status::learnedAddresses));
        gauge("postern_policy_rules", "Allow and deny rules in force.")
                .value(sum(all, status -> ruleCount(status.decider().policy())));
        boolean valid =
                all.stream().allMatch(each -> each.policyRejection() == null && each.guardrailRejection() == null);
        gauge("postern_policy_valid", "0 while the latest policy or guardrail is rejected.")
                .value(valid ? 1 : 0);
        counter("postern_policy_reloads_total", "Changes of policy or guardrail.")
                .sample(label("result", "applied"), metrics.policiesApplied)
                .sample(label("result", "rejected"), metrics.policiesRejected);
        counter("postern_firewall_updates_total", "Changes made to the kernel's table.")
                .value(metrics.firewallUpdates);
        counter("postern_firewall_restores_total", "Reloads after another program changed nftables.")
                .value(metrics.firewallRestores);
        counter("postern_log_suppressed_total", "Decisions logged only as a count.")
                .value(metrics.logSuppressed);
        gauge("postern_log_writable", "0 while writes to the decision log fail.")
                .value(logWritable ? 1 : 0);
    }

    /** Where several limits have one label, it shows the one with least left. */
    private void uploads(List<Uploads.Usage> all) {
        if (all.isEmpty()) {
            return;
        }
        Map<String, Uploads.Usage> byLabel = new TreeMap<>();
        all.forEach(usage ->
                byLabel.merge(label("rule", usage.cap().label()), usage, (a, b) -> a.left() <= b.left() ? a : b));
        gauge("postern_upload_limit_bytes", "Each maxUpload. That of the whole sandbox has no rule.");
        byLabel.forEach((rule, usage) -> sample(rule, usage.cap().limit().bytes()));
        gauge("postern_upload_left_bytes", "What may still be sent under it.");
        byLabel.forEach((rule, usage) -> sample(rule, usage.left()));
    }

    private static long sum(List<Status> all, ToLongFunction<Status> part) {
        return all.stream().mapToLong(part).sum();
    }

    private static long ruleCount(Policy policy) {
        return (long) policy.allow().size() + policy.deny().size();
    }

    @SuppressWarnings("EnumOrdinal") // As Metrics indexes its arrays.
    private void decisions(Metrics metrics) {
        counter("postern_decisions_total", "Decisions, without search-list expansions.");
        for (Event event : Event.values()) {
            for (int i = 0; i < Metrics.VERDICTS.size(); i++) {
                String labels = label("event", event.label()) + "," + label("verdict", Metrics.VERDICTS.get(i));
                sample(labels, metrics.decisions[event.ordinal()][i]);
            }
        }
        counter("postern_denials_total", "Denials by their reason's code.");
        if (!metrics.denials.containsKey("no-rule")) {
            sample(label("code", "no-rule"), 0);
        }
        metrics.denials.forEach((code, count) -> sample(label("code", code), count[0]));
        counter("postern_upstream_errors_total", "Allowed, but the resolver or the origin failed.");
        for (Event event : Event.values()) {
            sample(label("event", event.label()), metrics.upstreamErrors[event.ordinal()]);
        }
        counter("postern_bytes_total", "Bytes of finished requests and connections, from the workload (out) and to it.")
                .sample(label("direction", "out"), metrics.bytesOut)
                .sample(label("direction", "in"), metrics.bytesIn);
    }

    private void dns(Metrics metrics) {
        counter("postern_dns_cache_hits_total", "Lookups answered from the cache.")
                .value(metrics.dnsCacheHits);
        family("postern_dns_upstream_duration_seconds", "histogram", "Time that the resolvers took.");
        long total = 0;
        for (int i = 0; i < metrics.dnsDurations.length; i++) {
            total += metrics.dnsDurations[i];
            String bound = i < Metrics.DNS_SECONDS.length ? Double.toString(Metrics.DNS_SECONDS[i]) : "+Inf";
            text.append(family + "_bucket{" + label("le", bound) + "} " + total + "\n");
        }
        text.append(family + "_sum " + metrics.dnsSeconds + "\n" + family + "_count " + total + "\n");
    }

    private void process() {
        String[] descriptors = new File("/proc/self/fd").list();
        if (descriptors != null) {
            gauge("process_open_fds", "Open descriptors.").value(descriptors.length);
        }
        try {
            for (String line : Files.readAllLines(Path.of("/proc/self/status"))) {
                if (line.startsWith("VmRSS:")) {
                    long kibibytes = Long.parseLong(line.replaceAll("\\D", ""));
                    gauge("process_resident_memory_bytes", "Resident memory.").value(kibibytes * 1024);
                }
            }
        } catch (IOException noProc) {
            // The other metrics are still worth having.
        }
    }

    private PrometheusText gauge(String name, String help) {
        return family(name, "gauge", help);
    }

    private PrometheusText counter(String name, String help) {
        return family(name, "counter", help);
    }

    private PrometheusText family(String name, String type, String help) {
        family = name;
        text.append("# HELP " + name + " " + help + "\n# TYPE " + name + " " + type + "\n");
        return this;
    }

    private void value(long value) {
        text.append(family + " " + value + "\n");
    }

    private PrometheusText sample(String labels, long value) {
        text.append(family + "{" + labels + "} " + value + "\n");
        return this;
    }

    private static String label(String name, String value) {
        return name + "=\"" + value + "\"";
    }
}
