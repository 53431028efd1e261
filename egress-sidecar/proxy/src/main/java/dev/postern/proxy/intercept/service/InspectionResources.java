package dev.postern.proxy.intercept.service;

import dev.postern.proxy.intercept.budget.InspectionBudget;
import dev.postern.proxy.intercept.tls.TlsHandshakes;
import dev.postern.proxy.intercept.tls.TrustRoots;
import io.netty.util.concurrent.DefaultThreadFactory;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;

/**
 * What the sandboxes of one event loop share for inspection. It is cheap until a policy inspects something.
 * Then it loads BoringSSL and the roots.
 */
public final class InspectionResources implements AutoCloseable {
    private static final Duration DEADLINE = Duration.ofSeconds(10);

    /** A sidecar's heap is a little larger than this, and has room for one {@link InspectionBudget}. */
    private static final long HEAP_PER_BUDGET = 128 << 20;

    final TrustRoots roots;
    final InspectionBudget budget;
    /** For a handshake, or a head that has begun. Nothing else is ever timed out. */
    final Duration deadline;
    /** Loading and signing are too slow for the event loop. Each sandbox has one task here at most. */
    final ThreadPoolExecutor signer = threadOnDemand("postern-signer");
    /** So is parsing GraphQL, which must not hold up a certificate. */
    final ThreadPoolExecutor parser = threadOnDemand("postern-parser");

    private final AtomicBoolean preloaded = new AtomicBoolean();
    private @Nullable TlsHandshakes tls;

    /** {@code rootFiles} hold the operator's roots, by which origins are verified besides the public ones. */
    public InspectionResources(List<Path> rootFiles) {
        this(rootFiles, DEADLINE, 1);
    }

    /** For a loop with many sandboxes, which has this many bytes of heap. */
    public static InspectionResources forHeap(List<Path> rootFiles, long heap) {
        return new InspectionResources(rootFiles, DEADLINE, Math.clamp(heap / HEAP_PER_BUDGET, 1, 8));
    }

    public InspectionResources(List<Path> rootFiles, Duration deadline, int scale) {
        this.budget = new InspectionBudget(scale);
        this.roots = new TrustRoots(rootFiles);
        this.deadline = deadline;
    }

    /** Call it after closing every {@link Interceptor} that uses it. */
    @Override
    public synchronized void close() {
        signer.shutdown();
        parser.shutdown();
        if (tls != null) {
            tls.close();
        }
    }

    private static ThreadPoolExecutor threadOnDemand(String name) {
        return new ThreadPoolExecutor(
                0, 1, 10, TimeUnit.SECONDS, new LinkedBlockingQueue<>(), new DefaultThreadFactory(name, true));
    }

    void preloadTls() {
        if (preloaded.compareAndSet(false, true)) {
            // If this fails, so will the first flow's attempt, and that reports it.
            Future<?> _ = signer.submit(this::loadTls);
        }
    }

    synchronized TlsHandshakes loadTls() throws IOException {
        if (signer.isShutdown()) {
            throw new IOException("it is shutting down");
        }
        if (tls == null) {
            tls = TlsHandshakes.load(roots, deadline);
        }
        return tls;
    }
}
