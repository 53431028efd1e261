package dev.postern.control.telemetry;

import dev.postern.control.Token;
import dev.postern.policy.Address;
import dev.postern.policy.Flow;
import dev.postern.policy.HostNames;
import dev.postern.proxy.ConfigurationException;
import dev.postern.proxy.Sidecar;
import dev.postern.proxy.intercept.service.Interceptor;
import dev.postern.proxy.log.Diagnostics;
import dev.postern.proxy.log.LineSink;
import io.netty.handler.ssl.SslContext;
import io.netty.handler.ssl.SslContextBuilder;
import io.netty.handler.ssl.SslProvider;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.function.LongSupplier;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Attaches the log events, the deny webhook and the metrics export to a sidecar. */
public final class Telemetry {
    private final TelemetrySettings settings;
    private final List<LineSink> files = new ArrayList<>();
    private final @Nullable SslContext tls;

    /** Does everything that can fail, so that a bad setting is reported before the pod's network is touched. */
    public Telemetry(TelemetrySettings settings, List<Path> rootFiles) throws ConfigurationException {
        this.settings = settings;
        try {
            for (Path output : settings.outputs()) {
                if (output.equals(TelemetrySettings.STDERR)) {
                    files.add(new LineSink(new FileOutputStream(FileDescriptor.err), "the events on stderr"));
                } else if (!output.equals(TelemetrySettings.STDOUT)) {
                    files.add(new LineSink(new FileOutputStream(output.toFile(), true), output.toString()));
                }
            }
            boolean needsTls = Stream.concat(
                            Stream.ofNullable(settings.webhook()), Stream.ofNullable(settings.collector()))
                    .anyMatch(PostTarget::tls);
            tls = needsTls
                    ? SslContextBuilder.forClient()
                            .sslProvider(SslProvider.JDK)
                            .trustManager(Interceptor.trustFor(rootFiles))
                            .endpointIdentificationAlgorithm("HTTPS")
                            .build()
                    : null;
        } catch (IOException failure) {
            throw new ConfigurationException(
                    "cannot set up the logs and the webhook: " + Diagnostics.describe(failure));
        }
    }

    public EventLog startEvents(Sidecar sidecar, Predicate<String> quietHosts) {
        List<LineSink> outputs = new ArrayList<>(files);
        if (settings.outputs().contains(TelemetrySettings.STDOUT)) {
            outputs.add(sidecar.output());
        }
        EventLog events = new EventLog(settings.level(), settings.attributes(), quietHosts, outputs);
        sidecar.observe(events::observe);
        if (settings.audit() != AuditLog.Coverage.OFF) {
            // A sandbox's user can set the log level, and must not be able to silence the audit with it.
            EventLog always = new EventLog(EventLog.Level.INFO, settings.attributes(), _ -> false, outputs);
            sidecar.observe(new AuditLog(always, settings.audit())::observe);
        }
        return events;
    }

    /** A sandbox's user can set the URL, so it leads to no guarded address and to nothing that is {@code forbidden}. */
    public void startWebhook(Sidecar sidecar, @Nullable Token token, Predicate<Flow> forbidden) {
        PostTarget endpoint = settings.webhook();
        if (endpoint == null) {
            return;
        }
        String host = HostNames.normalize(endpoint.host());
        Predicate<Address> guard =
                address -> !sidecar.decider().surroundings().kindOf(address).guarded()
                        && !forbidden.test(Flow.tcp(host, address, endpoint.port()));
        Poster poster = new Poster(sidecar, "the deny webhook", endpoint, guard, tls);
        String sandboxId = settings.attributes().getOrDefault(TelemetrySettings.SANDBOX_ID, "");
        sidecar.observe(new DenyWebhook(poster, sandboxId, token)::observe);
    }

    /** The collector is the operator's choice, and may be anywhere. */
    public void startMetrics(Sidecar sidecar, LongSupplier failedUpdates) {
        PostTarget endpoint = settings.collector();
        if (endpoint == null) {
            return;
        }
        Poster poster = new Poster(sidecar, "the OTLP collector", endpoint, _ -> true, tls);
        MetricsExport export = new MetricsExport(poster, settings, sidecar, failedUpdates);
        sidecar.observe(export::observe);
        export.scheduleNext();
    }
}
