package dev.postern.control.opensandbox;

import dev.postern.control.api.ApiServer;
import dev.postern.control.json.RequestRefusal;
import dev.postern.control.state.ControlSnapshot;
import dev.postern.control.state.ControlState;
import dev.postern.control.state.ControlStore;
import dev.postern.control.state.SidecarEnforcer;
import dev.postern.control.telemetry.EventLog;
import dev.postern.control.telemetry.Telemetry;
import dev.postern.policy.Policy;
import dev.postern.proxy.ConfigurationException;
import dev.postern.proxy.EnforcementException;
import dev.postern.proxy.PolicyFile;
import dev.postern.proxy.Sidecar;
import dev.postern.proxy.SidecarConfig;
import dev.postern.proxy.log.Diagnostics;
import dev.postern.proxy.state.AtomicFiles;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Starts a sidecar that stands in for OpenSandbox's own. */
public final class OpenSandboxMode {
    private OpenSandboxMode() {}

    /** Every sidecar calls this at start, so it loads as few classes as it can. */
    public static boolean isAskedFor(Map<String, String> environment) {
        for (Map.Entry<String, String> variable : environment.entrySet()) {
            if (variable.getKey().startsWith(Variables.PREFIX)
                    && !Variables.isServiceLink(variable.getKey(), variable.getValue())) {
                return true;
            }
        }
        return false;
    }

    /**
     * Returns once the API listens. That happens last, so its health check shows that everything else has started.
     *
     * @param onBug must end the process, because the operator's lists are no longer followed
     */
    public static Sidecar start(
            SidecarConfig flags,
            @Nullable Path guardrailPath,
            Map<String, String> environment,
            Consumer<Throwable> onBug)
            throws ConfigurationException, EnforcementException {
        OpenSandboxSettings settings =
                OpenSandboxSettings.read(environment, ownFiles(flags, guardrailPath, environment), Diagnostics::warn);
        SidecarConfig config = settings.upstreams().applyTo(flags, Volumes.hold(flags.stateDir()));
        if (!config.storesSecrets() && (settings.exportsCa() || config.trustDir() != null)) {
            Diagnostics.warn("the state directory " + config.stateDir() + " is not on a mounted volume, and pausing a"
                    + " sandbox snapshots the container's own files. So the vault and the CA's key are kept in memory"
                    + " only, and a restart loses them. Mount a volume there to keep them.");
        }
        UnknownRuleFiles unknown = new UnknownRuleFiles();
        unknown.checkAtStart();
        WatchedList portCap = new WatchedList(AlwaysRules.PORT_CAP);
        WatchedList denied = new WatchedList(AlwaysRules.DENY);
        WatchedList allowed = new WatchedList(AlwaysRules.ALLOW);
        PolicyFile platform = guardrailPath == null ? null : PolicyFile.guardrail(guardrailPath);
        Guardrails guardrails = new Guardrails(
                platform == null ? Policy.EMPTY : platform.read(), denied.read(), portCap.read(), settings.blocks());
        ControlStore store = new ControlStore(config.stateDir(), settings.policyFile(), config.storesSecrets());
        ControlSnapshot start = restore(settings, store).withAllowedAlways(allowed.read());
        Telemetry telemetry = new Telemetry(settings.telemetry(), config.rootFiles());
        var quietHosts = AlwaysRules.quietHosts(new WatchedList(AlwaysRules.LOG_SKIP).read());

        Sidecar sidecar = Sidecar.start(
                config,
                start.effectivePolicy(),
                guardrails.merged(),
                new Sidecar.Api(settings.api().address().getPort(), start.editor()));
        SidecarEnforcer enforcer = new SidecarEnforcer(sidecar);
        ControlState state = new ControlState(start, enforcer, store);
        sidecar.editRequests(state);
        EventLog events = telemetry.startEvents(sidecar, quietHosts);
        events.loaded(start.document());
        guardrails.placeIn(sidecar.decider().surroundings());
        telemetry.startWebhook(sidecar, settings.api().token(), guardrails::forbid);
        telemetry.startMetrics(sidecar, enforcer::failedUpdates);

        if (platform != null) {
            platform.watch(next -> guardrails.setPlatform(next, sidecar), sidecar::reportGuardrail);
        }
        WatchedList.watch(
                Map.of(
                        denied,
                        rules -> guardrails.setDeniedAlways(rules, sidecar),
                        portCap,
                        rules -> guardrails.setPortCap(rules, sidecar),
                        allowed,
                        state::allowAlways),
                unknown,
                onBug);
        if (settings.exportsCa()) {
            exportCa(sidecar);
        }
        ApiServer.start(settings.api(), state, events);
        return sidecar;
    }

    private static ControlSnapshot restore(OpenSandboxSettings settings, ControlStore store)
            throws ConfigurationException {
        ControlSnapshot stored =
                store.restore(settings.start(), settings.api().vault().unavailable() == null);
        try {
            settings.api().vault().requireDecryptable(stored.effectivePolicy().inspect());
        } catch (RequestRefusal overlap) {
            throw new ConfigurationException("the stored vault cannot be used. " + overlap.getMessage());
        }
        Path file = settings.policyFile();
        ControlSnapshot start = file == null ? stored : PolicyCopy.load(file, stored, Diagnostics::warn);
        start.document().warnings().forEach(Diagnostics::warn);
        return start;
    }

    private static void exportCa(Sidecar sidecar) throws EnforcementException {
        try {
            Files.createDirectories(OpenSandboxSettings.SHARED_FOLDER);
            AtomicFiles.write(OpenSandboxSettings.CA_FILE, sidecar.caCertificatePem(), AtomicFiles.READABLE);
        } catch (IOException failure) {
            throw new EnforcementException("the CA cannot be written to " + OpenSandboxSettings.CA_FILE + " ("
                    + Diagnostics.describe(failure) + "). Mount the shared volume there, writable.");
        }
    }

    private static List<Path> ownFiles(SidecarConfig flags, @Nullable Path guardrail, Map<String, String> environment) {
        Stream<Path> programs = Stream.concat(
                        Stream.ofNullable(environment.get("POSTERN_HOME")), Stream.of(System.getProperty("java.home")))
                .map(Path::of);
        return Stream.of(
                        programs,
                        Stream.of(flags.stateDir()),
                        Stream.ofNullable(flags.trustDir()),
                        Stream.ofNullable(flags.upstreamCa()),
                        Stream.ofNullable(environment.get("POSTERN_IDENTITY_TOKEN_FILE"))
                                .map(Path::of),
                        Stream.ofNullable(guardrail))
                .flatMap(paths -> paths)
                .toList();
    }
}
