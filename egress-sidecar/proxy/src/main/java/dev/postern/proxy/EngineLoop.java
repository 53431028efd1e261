package dev.postern.proxy;

import dev.postern.proxy.Engine.FailureListener;
import dev.postern.proxy.intercept.service.InspectionResources;
import dev.postern.proxy.linux.HalfCloseSafeEpoll;
import dev.postern.proxy.log.Diagnostics;
import dev.postern.proxy.relay.MemoryBudget;
import dev.postern.proxy.status.Metrics;
import dev.postern.proxy.status.Status;
import io.netty.channel.DefaultSelectStrategyFactory;
import io.netty.channel.IoEventLoop;
import io.netty.channel.IoHandlerFactory;
import io.netty.channel.SingleThreadIoEventLoop;
import io.netty.channel.epoll.EpollIoHandler;
import io.netty.util.concurrent.DefaultThreadFactory;
import io.netty.util.concurrent.Future;
import java.nio.file.Path;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * One event loop of an {@link Engine}, and the budgets of the sandboxes that run on it. What is given to {@link #loop}
 * directly, such as a change of policy, never waits behind a sandbox's traffic.
 */
final class EngineLoop {
    /**
     * The loop handles at most this many I/O events before it runs its tasks. One of those tasks limits the memory that
     * inspected connections hold.
     */
    private static final int EVENTS_PER_TURN = 64;

    final IoEventLoop loop;
    final MemoryBudget budget;
    final InspectionResources inspection;

    /** The sandboxes that are open or opening. */
    final AtomicInteger load = new AtomicInteger();

    private final Set<Sandbox> open = new HashSet<>();

    /** A counter must not fall when a sandbox closes. */
    private final Metrics ofClosed = new Metrics();

    /** {@code shared} says whether it serves many sandboxes. The process has {@code loops} of them. */
    EngineLoop(List<Path> rootFiles, boolean shared, int loops) {
        IoHandlerFactory epoll = EpollIoHandler.newFactory(EVENTS_PER_TURN, DefaultSelectStrategyFactory.INSTANCE);
        this.loop = new SingleThreadIoEventLoop(
                null, new DefaultThreadFactory("postern-loop", true), HalfCloseSafeEpoll.around(epoll));
        this.budget = new MemoryBudget(loop, shared, loops);
        this.inspection = shared
                ? InspectionResources.forHeap(rootFiles, Runtime.getRuntime().maxMemory() / loops)
                : new InspectionResources(rootFiles);
    }

    /** Runs a task on the loop, and waits for it. */
    <T> T onLoop(Callable<T> task) throws EnforcementException {
        return resultOf(loop.submit(task));
    }

    void runOnLoop(Runnable task) throws EnforcementException {
        resultOf(loop.submit(task));
    }

    private static <T> T resultOf(Future<T> result) throws EnforcementException {
        if (!result.awaitUninterruptibly().isSuccess()) {
            throw new EnforcementException(Diagnostics.describe(result.cause()));
        }
        return result.getNow();
    }

    /**
     * Repeats a task until the result is cancelled. An exception ends the repetition, so it is reported as a failure.
     */
    Future<?> repeat(int millis, Runnable duty, FailureListener failure) {
        return loop.scheduleWithFixedDelay(duty, millis, millis, TimeUnit.MILLISECONDS)
                .addListener(ended -> {
                    if (!ended.isCancelled()) {
                        failure.accept("a periodic check failed", ended.cause());
                    }
                });
    }

    // Call these on the loop.

    void opened(Sandbox sandbox) {
        open.add(sandbox);
    }

    void closed(Sandbox sandbox) {
        if (open.remove(sandbox)) {
            ofClosed.add(sandbox.metrics);
        }
    }

    void addTo(List<Status> states, Metrics total) {
        total.add(ofClosed);
        for (Sandbox sandbox : open) {
            states.add(sandbox.status());
            total.add(sandbox.metrics);
        }
    }
}
