package dev.postern.proxy;

import dev.postern.policy.Address;
import dev.postern.policy.AddressKind;
import dev.postern.policy.Credential;
import dev.postern.policy.Decider;
import dev.postern.policy.Policy;
import dev.postern.policy.PolicyStack;
import dev.postern.policy.Rule;
import dev.postern.policy.Surroundings;
import dev.postern.policy.TrustVariables;
import dev.postern.proxy.ask.AccessRequests;
import dev.postern.proxy.dns.ResolvConf;
import dev.postern.proxy.firewall.Firewall;
import dev.postern.proxy.firewall.FirewallException;
import dev.postern.proxy.firewall.Netfilter;
import dev.postern.proxy.intercept.service.Interceptor;
import dev.postern.proxy.log.Callers;
import dev.postern.proxy.log.DecisionLog;
import dev.postern.proxy.log.Diagnostics;
import dev.postern.proxy.relay.TokenTransport;
import dev.postern.proxy.state.StateDirectory;
import dev.postern.proxy.status.Metrics;
import dev.postern.proxy.status.Status;
import dev.postern.proxy.status.Status.Rejection;
import dev.postern.proxy.status.StatusRoutes;
import dev.postern.proxy.status.StatusServer;
import dev.postern.proxy.upload.Uploads;
import io.netty.channel.Channel;
import io.netty.channel.socket.SocketChannel;
import io.netty.util.concurrent.Future;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.time.Instant;
import java.time.InstantSource;
import java.util.EnumSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Internal. One network namespace under one policy. All its traffic is handled on the engine's loop, so a policy changes
 * for DNS, firewall and proxy between one event and the next. Call its methods from any other thread.
 */
public final class Sandbox implements AutoCloseable {
    public enum Layer {
        POLICY,
        GUARDRAIL
    }

    final Engine engine;
    final EngineLoop host;
    final SandboxSetup setup;
    final StateDirectory state;
    final ResolvConf resolvConf;
    final Metrics metrics = new Metrics();
    final DecisionLog log;
    final Interceptor interceptor;
    final DataPlane plane;
    private final Uploads uploads;
    private final ExpiryTimer expiry;
    private final StatusRoutes routes;
    private final StatusServer statusServer;
    volatile @Nullable Channel apiListener;

    /** The layers whose latest change could not be applied. The pod can reach nothing while there is one. */
    private final Set<Layer> failed = EnumSet.noneOf(Layer.class);

    private final Map<Layer, Rejection> rejections = new ConcurrentHashMap<>();
    private volatile boolean offersTrustFiles;
    private volatile Decider decider;

    /** While the pod is cut off, this denies all in place of {@link #decider}. */
    private volatile @Nullable Decider cutOff;

    /** Returns once a test flow has passed through the redirect. If it fails, the rules that it has loaded stay. */
    public static Sandbox open(Engine engine, SandboxSetup setup, Policy policy, Policy guardrail)
            throws ConfigurationException, EnforcementException {
        PolicyStack stack = PolicyStack.of(policy, guardrail);
        boolean opened = false;
        Tenancy tenancy = engine.admit();
        setup.network().onClose(tenancy::end);
        try {
            Sandbox sandbox = new Sandbox(engine, tenancy, setup, stack.at(Instant.now()));
            sandbox.plane.testRedirect();
            sandbox.statusServer
                    .listen(tenancy.loop(), new InetSocketAddress(StatusServer.PORT))
                    .awaitUninterruptibly();
            setup.network().onClose(() -> sandbox.host.closed(sandbox));
            sandbox.host.loop.execute(() -> sandbox.host.opened(sandbox));
            setup.network().onClose(sandbox.expiry::close);
            sandbox.lookAhead(sandbox.decider.stack());
            opened = true;
            return sandbox;
        } catch (FirewallException e) {
            throw new EnforcementException(e.problem());
        } finally {
            if (!opened) {
                tenancy.host().loop.submit(setup.network()::close).awaitUninterruptibly();
            }
        }
    }

    private Sandbox(Engine engine, Tenancy tenancy, SandboxSetup setup, PolicyStack stack)
            throws ConfigurationException, EnforcementException, FirewallException {
        SidecarConfig config = setup.config();
        Netfilter netfilter = new Netfilter(setup.network());
        this.engine = engine;
        this.host = tenancy.host();
        this.setup = setup;
        this.log = new DecisionLog(engine.output, metrics, engine.tuning.logRate(), tenancy.quota());
        try {
            state = StateDirectory.open(config.stateDir());
        } catch (IllegalArgumentException newerFormat) {
            throw new ConfigurationException(String.valueOf(newerFormat.getMessage()));
        }
        resolvConf = PodNetwork.resolvConf(setup.etc(), state, netfilter.isRestart());
        decider = new Decider(stack, surroundings());
        uploads = new Uploads(this::enforced, log::log);
        expiry = new ExpiryTimer(host.loop, this::expire);
        if (setup.pod() != null) {
            log.identify(setup.pod(), () -> decider().policy().name());
        }
        interceptor = new Interceptor(
                host.inspection,
                tenancy.quota(),
                state.path(),
                config.storesSecrets(),
                config.trustDir(),
                setup.secrets(),
                new TokenTransport(host.loop, this::dialTokenServer, Objects.toString(setup.pod(), "postern")));
        setup.network().onClose(interceptor::close);
        interceptor.editRequests(setup.editor());
        try {
            interceptor.publishTrust();
            prepareFor(decider);
        } catch (IOException e) {
            throw new ConfigurationException(Diagnostics.describe(e));
        }
        plane = new DataPlane(new DataPlane.Parts(
                engine,
                tenancy,
                setup,
                state,
                resolvConf,
                netfilter,
                this::enforced,
                log,
                uploads,
                metrics,
                interceptor::inspect));
        routes = new StatusRoutes(
                this::status,
                metrics,
                log.denials(),
                resolvConf.search(),
                !tenancy.quota().isShared());
        statusServer = new StatusServer(routes, log.probeMarks(), this::isInsidePod, setup.network());
        log.observe(routes.notices()::offer);
        requests()
                .observe(request -> host.loop.execute(() -> {
                    log.note("ask", request::write);
                    routes.notices().offer(request);
                }));
    }

    public SandboxSetup setup() {
        return setup;
    }

    /** Adds to the log's lines a hint at the process that made the call. */
    public void nameCallers(Callers.Finder finder) throws EnforcementException {
        host.runOnLoop(() -> log.nameCallers(new Callers(finder)));
    }

    /** Lets the holder of this key, once, have the denials that it lists marked as a probe's. */
    public void expectProbe(String key) throws EnforcementException {
        host.runOnLoop(() -> log.probeMarks().expect(key));
    }

    /** What the status port answers inside the pod. */
    public StatusRoutes.Reply get(String target) throws EnforcementException {
        return host.onLoop(() -> routes.get(target, true));
    }

    /** Serves the trust files on the status port. The slow steps are done now, so that none is left for the loop. */
    public void offerTrustFiles() throws IOException {
        if (!offersTrustFiles) {
            interceptor.trustFile(TrustVariables.CA);
            routes.offer(interceptor::trustFile);
            offersTrustFiles = true;
        }
    }

    /** What the workload has asked for. A host grants a request by applying a layer that allows its rule. */
    public AccessRequests requests() {
        return routes.requests();
    }

    /** Hands each line of the log to {@code second} too, on the event loop. */
    public void copyLogTo(Consumer<String> second) {
        log.copyTo(second);
    }

    public StatusServer statusServer() {
        return statusServer;
    }

    public Decider decider() {
        return decider;
    }

    /**
     * Returns once the document is in force and the flows that it revokes are closed. The older rules may allow what it
     * revokes, so after a failure the pod can reach nothing until a later one for that layer is applied.
     */
    public synchronized void apply(Layer layer, Policy document) throws EnforcementException {
        PolicyStack now = decider.stack();
        apply(EnumSet.of(layer), layer == Layer.POLICY ? now.withPolicy(document) : now.withGuardrail(document));
    }

    /** As above, for all the layers in one step. */
    public synchronized void apply(PolicyStack stack) throws EnforcementException {
        apply(EnumSet.allOf(Layer.class), stack);
    }

    /** Takes out the rules that have ended. That changes no document, so what is known of rejected ones stays. */
    private synchronized void expire() {
        try {
            apply(EnumSet.noneOf(Layer.class), decider.stack());
        } catch (EnforcementException e) {
            if (setup.network().isOpen()) {
                Diagnostics.warn("cannot take out an expired rule, so all is denied until that works", e);
                expiry.retry();
            }
        }
    }

    private void apply(Set<Layer> layers, PolicyStack stack) throws EnforcementException {
        if (!setup.network().isOpen()) {
            throw new EnforcementException("the sandbox is closed");
        }
        Decider next = new Decider(stack.at(Instant.now()), currentSurroundings());
        failed.removeAll(layers);
        try {
            prepareFor(next);
            if (failed.isEmpty()) {
                load(layers, next);
            } else {
                adopt(layers, next);
            }
            lookAhead(next.stack());
        } catch (IOException | FirewallException | EnforcementException e) {
            failed.addAll(layers);
            cutOff = new Decider(Policy.EMPTY, Policy.EMPTY, next.surroundings());
            host.loop.submit(plane::cutOff).awaitUninterruptibly();
            String problem = Diagnostics.describe(e) + "\nThe pod can reach nothing until a change has been applied.";
            for (Layer layer : layers) {
                Policy document = layer == Layer.POLICY ? stack.policy() : stack.guardrail();
                rejections.put(layer, new Rejection(document.revision(), problem));
            }
            throw new EnforcementException(problem);
        }
    }

    /** Shows in /status, until the layer's next change, that a newer document is not in force. */
    public void report(Layer layer, Rejection rejection) {
        rejections.put(layer, rejection);
        host.loop.execute(metrics::policyRejected);
    }

    /** Frees all that the sandbox holds, and removes its rules. That opens the namespace, so end the workload first. */
    @Override
    public synchronized void close() {
        host.loop.submit(plane::close).awaitUninterruptibly();
    }

    private Decider enforced() {
        return Objects.requireNonNullElse(cutOff, decider);
    }

    private Future<SocketChannel> dialTokenServer(Credential.Issued source, Rule owner) {
        return plane.relay.dialTokenServer(source, owner);
    }

    boolean isInsidePod(Address address) {
        AddressKind kind = decider.surroundings().kindOf(address);
        return kind == AddressKind.LOOPBACK || kind == AddressKind.OWN;
    }

    private void load(Set<Layer> layers, Decider next) throws FirewallException, EnforcementException {
        try {
            changeOver(layers, next);
        } catch (FirewallException | EnforcementException perhapsRestoredMeanwhile) {
            // Restoring the rules after another program's change deletes the maps that were being filled.
            changeOver(layers, next);
        }
    }

    private void changeOver(Set<Layer> layers, Decider next) throws FirewallException, EnforcementException {
        Firewall.Staged staged = plane.firewall.stage(next, host.onLoop(() -> List.copyOf(plane.ledger.bindings())));
        host.onLoop(() -> {
            plane.firewall.commit(staged);
            adopt(layers, next);
            cutOff = null;
            plane.relay.recheck();
            metrics.policyApplied();
            host.loop.execute(requests()::recheck);
            return next;
        });
    }

    private void adopt(Set<Layer> layers, Decider next) {
        rejections.keySet().removeAll(layers);
        decider = next;
    }

    private Surroundings surroundings() throws EnforcementException {
        return PodNetwork.surroundings(setup.network(), resolvConf)
                .with(setup.config().fakeAddresses())
                .withApiServer(setup.config().apiServer());
    }

    /** Falls back on the last known surroundings, so that a lack of file descriptors cannot delay a revocation. */
    private Surroundings currentSurroundings() {
        try {
            return surroundings();
        } catch (EnforcementException e) {
            return decider.surroundings();
        }
    }

    /** Starts what a policy in force will need later. It comes last, so that it delays no start and no revocation. */
    private void lookAhead(PolicyStack stack) {
        expiry.follow(stack);
        if (stack.inspects()) {
            interceptor.preloadTls();
        }
    }

    private void prepareFor(Decider next) throws IOException {
        if (!next.uploadCaps().isEmpty()) {
            uploads.prepare(state, InstantSource.system());
        }
        if (next.stack().inspects()) {
            interceptor.ensureAuthority();
        }
    }

    Status status() {
        Channel listener = apiListener;
        return new Status(
                plane.firewall.isIntact() && (setup.apiPort() == null || (listener != null && listener.isActive())),
                decider,
                rejections.get(Layer.POLICY),
                rejections.get(Layer.GUARDRAIL),
                plane.packetLog.lastEgress(),
                plane.relay.openConnections(),
                plane.ledger.bindings().size(),
                engine.output.failure(),
                uploads.usage(),
                plane.warnings);
    }
}
