package dev.postern.proxy.intercept.codec;

import static dev.postern.proxy.intercept.tls.TlsHandshakes.describe;

import dev.postern.proxy.intercept.budget.InspectionBudget.SandboxShare;
import dev.postern.proxy.intercept.budget.InspectionBudget.SandboxShare.Reservation;
import dev.postern.proxy.intercept.exchange.InspectedExchange;
import dev.postern.proxy.intercept.filter.RequestFailure;
import dev.postern.proxy.intercept.tls.TlsHandshakes;
import io.netty.channel.Channel;
import io.netty.channel.socket.SocketChannel;
import io.netty.handler.ssl.SslHandshakeTimeoutException;
import io.netty.util.concurrent.Future;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The connections to the origin that serve one client connection, and end with it. None is opened before a request is
 * allowed. A client that speaks HTTP/1.1 gets HTTP/1.1 there too, unless the origin refuses it.
 */
final class OriginPool {
    private final InspectedConnection owner;
    private final @Nullable TlsHandshakes tls;
    private final ArrayDeque<InspectedExchange> waiting = new ArrayDeque<>(2);
    private final List<OriginConnection> links = new ArrayList<>(1);
    /** The first offer to try: at the start what suits the client, and later what the origin last accepted. */
    private TlsHandshakes.Offer offer = TlsHandshakes.Offer.HTTP_1;

    private boolean clientSpeaksHttp2;
    /** Until the origin is known to speak HTTP/1.1, one connection may do for all who wait. */
    private boolean mayMultiplex = true;

    private int dialling;
    private boolean closed;

    OriginPool(InspectedConnection owner, @Nullable TlsHandshakes tls) {
        this.owner = owner;
        this.tls = tls;
    }

    void offerHttp2() {
        offer = TlsHandshakes.Offer.ANY_HTTP;
        clientSpeaksHttp2 = true;
    }

    void connect(InspectedExchange exchange) {
        waiting.add(exchange);
        dispatch();
    }

    void cancel(InspectedExchange exchange) {
        waiting.remove(exchange);
    }

    /** Gives waiting exchanges to connections with room, and dials for the others. */
    void dispatch() {
        while (!closed && !waiting.isEmpty()) {
            OriginConnection link = linkWithRoom();
            if (link != null) {
                link.open(waiting.remove());
            } else if (dialling < (mayMultiplex ? 1 : waiting.size())) {
                dialling++;
                dial(offer);
            } else {
                return;
            }
        }
    }

    /** A new connection is ready for requests. */
    void ready(OriginConnection link, SocketChannel channel) {
        if (!link.hasRoom()) {
            channel.close();
            failed(RequestFailure.ofOrigin(destination() + " accepts no requests."));
            return;
        }
        dialling--;
        links.add(link);
        channel.closeFuture().addListener(_ -> links.remove(link));
        dispatch();
    }

    /** A connection could not be made. That fails the waiting requests for which no other dial is under way. */
    void failed(RequestFailure failure) {
        dialling--;
        List<InspectedExchange> failing = new ArrayList<>();
        while (waiting.size() > dialling) {
            failing.add(waiting.remove());
        }
        failing.forEach(exchange -> exchange.stop(failure));
    }

    void close() {
        closed = true;
        // As a task, so that what the client sent last is flushed first.
        owner.flow().client().eventLoop().execute(() -> owner.openSockets().forEach(Channel::close));
    }

    boolean closeSpare() {
        // A link that closes leaves the list, and the search ends there.
        for (int i = 0; waiting.isEmpty() && i < links.size(); i++) {
            if (links.get(i).closeIfSpare()) {
                return true;
            }
        }
        return false;
    }

    String destination() {
        return owner.flow().flow().destination();
    }

    private @Nullable OriginConnection linkWithRoom() {
        for (int i = 0; i < links.size(); i++) {
            if (links.get(i).hasRoom()) {
                return links.get(i);
            }
        }
        return null;
    }

    private void dial(TlsHandshakes.Offer attempt) {
        SandboxShare budget = owner.budget();
        int heapBytes = InspectedConnection.SOCKET_HEAP + attempt.extraHeap();
        if (!budget.takeSocket(heapBytes)) {
            failed(RequestFailure.ofOrigin(budget.describeFull()));
            return;
        }
        Reservation heap = owner.reserve(heapBytes);
        Future<SocketChannel> dialled = owner.flow().dial();
        dialled.addListener(_ -> {
            if (!dialled.isSuccess()) {
                budget.returnSocket();
                heap.release();
                failed(RequestFailure.ofOrigin(
                        "Cannot connect to " + destination() + ": " + describe(dialled.cause())));
                return;
            }
            SocketChannel channel = dialled.getNow();
            channel.closeFuture().addListener(_ -> budget.returnSocket());
            owner.adopt(channel, heap);
            if (closed) {
                channel.close();
            } else {
                connected(channel, attempt);
            }
        });
    }

    private void connected(SocketChannel channel, TlsHandshakes.Offer attempt) {
        channel.config().setAllowHalfClosure(false).setAutoRead(true);
        if (tls == null) {
            speak(channel, false);
            return;
        }
        tls.connect(channel, owner.host(), owner.flow().flow().port(), attempt, new TlsHandshakes.HandshakeListener() {
            @Override
            public void established(boolean http2) {
                offer = attempt;
                speak(channel, http2);
            }

            @Override
            public void failed(Throwable cause) {
                handshakeFailed(cause, attempt);
            }
        });
    }

    private void speak(SocketChannel channel, boolean http2) {
        mayMultiplex = http2;
        if (http2) {
            channel.pipeline().addLast(Http2Upstream.create(owner, this));
        } else {
            Http1Upstream link = new Http1Upstream(owner, this);
            channel.pipeline().addLast(link);
            ready(link, channel);
        }
    }

    private void handshakeFailed(Throwable cause, TlsHandshakes.Offer attempt) {
        Throwable unverified = TlsHandshakes.certificateProblem(cause);
        if (unverified != null) {
            failed(RequestFailure.ofCertificate("The certificate of " + destination() + " could not be verified, so"
                    + " nothing was sent to it: " + describe(unverified)
                    + ". If a private CA signed it, give that CA to the sidecar with --upstream-ca."));
            return;
        }
        TlsHandshakes.Offer next = attempt.next(clientSpeaksHttp2);
        if (next == null || closed || cause instanceof SslHandshakeTimeoutException) {
            failed(RequestFailure.ofOrigin("The TLS handshake with " + destination() + " failed: " + describe(cause)));
        } else {
            dial(next);
        }
    }
}
