package dev.postern.proxy.relay;

import dev.postern.proxy.log.Decision;
import dev.postern.proxy.relay.Link.Open;
import dev.postern.proxy.wire.Body;
import dev.postern.proxy.wire.MalformedException;
import dev.postern.proxy.wire.RequestHead;
import dev.postern.proxy.wire.ResponseHead;
import java.nio.ByteBuffer;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/** Relays one allowed request and its response. It stops at the end of each, so the next request is checked too. */
final class HttpExchange {
    final RequestHead request;
    private final Connection connection;
    private final long start = System.nanoTime();
    private boolean started;
    private boolean announced;
    private @Nullable ResponseHead response;
    private @Nullable Body responseBody;

    HttpExchange(Connection connection, RequestHead request) {
        this.connection = connection;
        this.request = request;
    }

    /** Throws if the request's body is malformed. */
    void advance(Open link) throws MalformedException {
        if (!started) {
            started = true;
            link.out().resetCount();
            link.in().resetCount();
            // After an upgrade to TLS, or to the h2c that Java and curl offer, no Host could be checked.
            if (!request.mayUpgrade()) {
                link.out().maskByte(request.upgradeAt());
            }
            connection.client.expectBytes();
            int available = connection.client.peek();
            link.out().allow(request.body().scan(bytes(), request.length(), available));
        }
        feed(link.out(), request.body());
        if (isRequestSent(link) && connection.client.mayHaveEnded()) {
            connection.client.peek();
        }
        receive(link.in());
        if (link.in().moved() > 0 && (!isAnswered(link) || opensTunnel())) {
            link.origin().ackPromptly();
        }
    }

    boolean isRequestSent(Open link) {
        return request.body().isScanned() && link.out().isIdle();
    }

    boolean isAnswered(Open link) {
        return responseBody != null && responseBody.isScanned() && link.in().isIdle();
    }

    boolean endsWithConnection() {
        return responseBody != null && responseBody.isEndless();
    }

    /** Both sides have agreed on a protocol that is a plain stream to this host. */
    boolean opensTunnel() {
        return request.mayUpgrade() && response != null && response.opensTunnel();
    }

    int status() {
        return response == null ? Decision.NONE : response.status();
    }

    Decision describe(Ruling ruling, Link.State link) {
        Decision decision = Decision.request(ruling.flow(), request.method(), request.path(), ruling.verdict());
        if (started && link instanceof Open open) {
            decision.bytes(open.out().moved(), open.in().moved());
        }
        return (announced ? decision.closing() : decision).status(status()).since(start);
    }

    /** Logs a long request while it is open, so that a kill cannot hide it. Returns whether it has been logged. */
    boolean announceIfLong(Ruling ruling) {
        if (!announced && System.nanoTime() - start >= TimeUnit.SECONDS.toNanos(1)) {
            announced = true;
            connection.relay.log.log(
                    Decision.request(ruling.flow(), request.method(), request.path(), ruling.verdict()));
        }
        return announced;
    }

    private void receive(Pump in) {
        in.run();
        for (int turn = 0; response == null && in.isIdle() && in.from.peek() > 0; turn++) {
            if (turn == Pump.TURNS) {
                connection.wakeSoon();
                return;
            }
            int available = in.from.peek();
            ResponseHead head = ResponseHead.parse(bytes(), available, request.method());
            if (head == null && in.from.awaitMore()) {
                return;
            }
            head = head == null ? ResponseHead.unreadable() : head;
            if (!head.isInterim()) {
                response = head;
                responseBody = head.body();
            }
            try {
                in.allow(head.body().scan(bytes(), head.length(), available));
            } catch (MalformedException e) {
                passTheRest(in);
            }
            in.run();
        }
        try {
            if (responseBody != null) {
                feed(in, responseBody);
            }
        } catch (MalformedException e) {
            passTheRest(in);
            in.run();
        }
    }

    /** Passes on a response whose end cannot be found. The connection then carries no further request. */
    private void passTheRest(Pump in) {
        responseBody = Body.untilClose();
        in.allow(Body.ENDLESS);
    }

    private void feed(Pump pump, Body body) throws MalformedException {
        pump.run();
        for (int turn = 0; pump.isIdle() && !body.isScanned() && pump.from.peek() > 0; turn++) {
            if (turn == Pump.TURNS) {
                connection.wakeSoon();
                return;
            }
            pump.allow(body.scan(bytes(), 0, pump.from.peek()));
            pump.run();
        }
    }

    private ByteBuffer bytes() {
        return connection.sockets().bytes();
    }
}
