package dev.postern.proxy.dns;

import dev.postern.proxy.linux.SandboxNetwork;
import dev.postern.proxy.linux.SocketAddress;
import io.netty.channel.EventLoop;
import io.netty.util.concurrent.Future;
import io.netty.util.concurrent.Promise;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import org.xbill.DNS.Message;

/**
 * The resolvers, asked in turn. A query to a silent one stays open while the next is asked, so a slow resolver
 * still works and a dead one costs one pause. After that the one that answered goes first for a while.
 */
public final class Upstreams implements Function<DnsQuestion, Future<Message>> {
    private static final long PAUSE_MILLIS = 800;
    private static final long PREFERENCE_NANOS = TimeUnit.SECONDS.toNanos(30);

    private final EventLoop loop;
    private final SandboxNetwork network;
    private final List<SocketAddress> servers;
    private final Duration timeout;
    private int preferred;
    private long preferredSince;

    public Upstreams(EventLoop loop, SandboxNetwork network, List<SocketAddress> servers, Duration timeout) {
        this.loop = loop;
        this.network = network;
        this.servers = servers;
        this.timeout = timeout;
    }

    @Override
    public Future<Message> apply(DnsQuestion question) {
        if (servers.isEmpty()) {
            return loop.newFailedFuture(new IOException("there is no resolver: set --dns-upstream"));
        }
        if (System.nanoTime() - preferredSince > PREFERENCE_NANOS) {
            preferred = 0;
        }
        return new Round(question).start();
    }

    private final class Round {
        private final DnsQuestion question;
        private final Promise<Message> result = loop.newPromise();
        private final List<Future<?>> pending = new ArrayList<>();
        private final int first = preferred;
        private int asked;
        private int failed;

        Round(DnsQuestion question) {
            this.question = question;
        }

        Future<Message> start() {
            pending.add(loop.schedule(this::expire, timeout.toMillis(), TimeUnit.MILLISECONDS));
            askNext();
            return result.addListener(_ -> List.copyOf(pending).forEach(work -> work.cancel(false)));
        }

        /** A lone resolver is asked twice, in case a packet was lost. */
        private void askNext() {
            if (result.isDone() || asked == Math.max(servers.size(), 2)) {
                return;
            }
            int turn = ++asked;
            int server = (first + turn - 1) % servers.size();
            Promise<Message> exchange =
                    UpstreamQuery.start(new UpstreamQuery.Setting(loop, network, servers.get(server), question));
            pending.add(exchange);
            pending.add(loop.schedule(() -> askAfter(turn), PAUSE_MILLIS, TimeUnit.MILLISECONDS));
            exchange.addListener(_ -> {
                if (exchange.isSuccess()) {
                    prefer(server);
                    result.trySuccess(exchange.getNow());
                } else if (++failed >= servers.size() && failed == asked) {
                    result.tryFailure(exchange.cause());
                } else {
                    askAfter(turn);
                }
            });
        }

        private void askAfter(int turn) {
            if (asked == turn) {
                askNext();
            }
        }

        private void expire() {
            result.tryFailure(
                    new IOException("timeout: no answer from " + servers + " in " + timeout.toMillis() + " ms"));
        }
    }

    private void prefer(int server) {
        if (server != preferred) {
            preferred = server;
            preferredSince = System.nanoTime();
        }
    }
}
