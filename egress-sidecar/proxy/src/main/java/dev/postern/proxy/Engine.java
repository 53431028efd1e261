package dev.postern.proxy;

import dev.postern.proxy.firewall.FirewallException;
import dev.postern.proxy.firewall.Netfilter;
import dev.postern.proxy.linux.Libc;
import dev.postern.proxy.log.Diagnostics;
import dev.postern.proxy.log.LineSink;
import dev.postern.proxy.share.Pools;
import dev.postern.proxy.share.Quota;
import dev.postern.proxy.share.SlicedLoop;
import dev.postern.proxy.status.Metrics;
import dev.postern.proxy.status.PrometheusText;
import dev.postern.proxy.status.Status;
import io.netty.channel.epoll.Epoll;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.function.BiConsumer;
import org.jspecify.annotations.Nullable;

/**
 * Internal. What the sandboxes of one process share: the event loops, TLS, the memory budget and the log's writer. It
 * lasts as long as the process.
 */
public final class Engine {
    private static final int HEAP_CHECK_MILLIS = 250;

    /** Is told when an engine or a sandbox can no longer do its job: what failed, and the cause if it is known. */
    public interface FailureListener extends BiConsumer<String, @Nullable Throwable> {}

    final Tuning tuning;
    final LineSink output;
    private final List<EngineLoop> loops = new ArrayList<>();

    /** Null unless each sandbox is held to its share. */
    private final @Nullable Pools pools;

    /**
     * For one sandbox, which may use all that the process has. {@code rootFiles} hold the roots by which inspected origins
     * are verified, besides the public ones.
     */
    public static Engine start(Tuning tuning, List<Path> rootFiles, LineSink output, FailureListener failure)
            throws EnforcementException {
        prepareProcess();
        return new Engine(tuning, rootFiles, output, null, 1).watchedBy(failure);
    }

    /** For sandboxes that must not hurt each other. Each stays on one of the loops, and is held to its share. */
    public static Engine startShared(
            Tuning tuning, List<Path> rootFiles, LineSink output, FailureListener failure, int loopCount)
            throws EnforcementException {
        prepareProcess();
        Pools pools = new Pools(Runtime.getRuntime().maxMemory(), Libc.descriptorLimit());
        return new Engine(tuning, rootFiles, output, pools, loopCount).watchedBy(failure);
    }

    Engine(Tuning tuning, List<Path> rootFiles, LineSink output, @Nullable Pools pools, int loopCount)
            throws EnforcementException {
        if (!Epoll.isAvailable()) {
            throw new EnforcementException(
                    "Netty's epoll library cannot be loaded: " + Diagnostics.describe(Epoll.unavailabilityCause()));
        }
        this.tuning = tuning;
        this.output = output;
        this.pools = pools;
        for (int i = 0; i < loopCount; i++) {
            loops.add(new EngineLoop(rootFiles, pools != null, loopCount));
        }
    }

    /** The metrics of all sandboxes, added up, so that no label names a pod. It blocks, so call it off the loops. */
    public String metricsText() {
        List<Status> states = new ArrayList<>();
        Metrics total = new Metrics();
        for (EngineLoop host : loops) {
            host.loop.submit(() -> host.addTo(states, total)).syncUninterruptibly();
        }
        return PrometheusText.ofAll(states, total, output.failure() == null);
    }

    /** Gives a new sandbox its place, on the loop that has fewest. */
    synchronized Tenancy admit() {
        EngineLoop host = loops.getFirst();
        for (EngineLoop other : loops) {
            host = other.load.get() < host.load.get() ? other : host;
        }
        host.load.incrementAndGet();
        return pools == null
                ? new Tenancy(host, host.loop, Quota.alone())
                : new Tenancy(host, new SlicedLoop(host.loop), Quota.from(pools));
    }

    private static void prepareProcess() throws EnforcementException {
        try {
            Netfilter.prepareProcess();
        } catch (FirewallException e) {
            throw new EnforcementException(e.problem());
        }
    }

    private Engine watchedBy(FailureListener failure) {
        for (EngineLoop host : loops) {
            // A process whose loop has died would look alive and answer nobody.
            host.loop.terminationFuture().addListener(_ -> failure.accept("the event loop has stopped", null));
        }
        loops.getFirst().repeat(HEAP_CHECK_MILLIS, new HeapKeeper(), failure);
        return this;
    }
}
