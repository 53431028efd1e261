package dev.postern.proxy.relay;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.postern.policy.Reason;
import dev.postern.proxy.log.Decision;
import dev.postern.proxy.relay.Link.Open;
import dev.postern.proxy.relay.Ruling.Permit;
import dev.postern.proxy.relay.Ruling.Refusal;
import dev.postern.proxy.upload.Meter;
import dev.postern.proxy.wire.MalformedException;
import dev.postern.proxy.wire.RequestHead;
import dev.postern.proxy.wire.ResponseHead;
import org.jspecify.annotations.Nullable;

/** Decides plain HTTP request by request. One exchange runs at a time; pipelined requests wait in the socket. */
final class PlainHttp implements Stage {
    private final Connection connection;
    private @Nullable Link link;
    private @Nullable HttpExchange exchange;
    private boolean awaitingHead;
    private boolean fresh;

    PlainHttp(Connection connection) {
        this.connection = connection;
    }

    @Override
    public void advance() {
        for (int turn = 0; turn < Pump.TURNS; turn++) {
            try {
                if (exchange == null) {
                    begin();
                }
                if (exchange == null || link == null || !carryOn(exchange, link)) {
                    return;
                }
            } catch (MalformedException e) {
                refuse(new Refusal(
                        link == null ? connection.bareFlow() : link.permit().flow(), e.reason()));
                return;
            }
        }
        connection.wakeSoon();
    }

    @Override
    public void recheck() {
        Refusal revoked = link == null ? null : link.recheck();
        if (revoked != null) {
            Decision decision = link != null && exchange != null
                    ? exchange.describe(revoked, link.state())
                    : revoked.describe().closing();
            exchange = null;
            connection.relay.log.log(decision);
            connection.close(true);
        }
    }

    @Override
    public void leave(boolean reset) {
        if (link != null) {
            logExchange(link, link.error());
            link.close(reset);
            link = null;
        }
    }

    private void begin() throws MalformedException {
        boolean originLeft = link != null
                && link.state() instanceof Open open
                && (open.origin().peek() > 0 || open.origin().isDrained());
        int available = connection.client.peek();
        if (available == 0) {
            if (connection.client.isDrained()) {
                connection.close(false);
            } else if (originLeft && !awaitingHead) {
                connection.enter(new Lingering(connection));
            }
            return;
        }
        RequestHead head = RequestHead.parse(connection.sockets().bytes(), available);
        if (head == null) {
            awaitHead();
            return;
        }
        if (awaitingHead) {
            awaitingHead = false;
            connection.cancelTimer();
        }
        exchange = new HttpExchange(connection, head);
        switch (connection.relay.gatekeeper.named(head.host(), connection.destination)) {
            case Refusal refusal -> refuse(refusal);
            case Permit permit
            when permit.inspected() -> {
                exchange = null;
                connection.enter(new Inspected(connection, permit, false));
            }
            case Permit permit -> {
                // A request that cannot fit is refused whole, and so uses nothing up.
                Meter meter = connection.relay.uploads.ofConnection(permit.flow());
                Reason tooLarge = meter == null
                        ? null
                        : meter.refusalOf(head.length() + head.body().knownLength());
                if (tooLarge != null) {
                    refuse(new Refusal(permit.flow(), tooLarge));
                } else if (link == null || originLeft || !link.adopt(permit)) {
                    redial(permit);
                }
            }
        }
    }

    private void awaitHead() {
        if (!connection.client.awaitMore()) {
            connection.close(false);
        } else if (!awaitingHead) {
            awaitingHead = true;
            connection.after(
                    Connection.HEAD_SECONDS, () -> refuse(new Refusal(connection.bareFlow(), Connection.stalled())));
        }
    }

    private void redial(Permit permit) {
        if (link != null) {
            link.close(false);
        }
        link = new Link(connection, permit);
        fresh = true;
    }

    /** Returns true if the exchange is over and the connection is ready for another. */
    private boolean carryOn(HttpExchange current, Link to) throws MalformedException {
        if (!connection.hasTimer()) {
            connection.after(1, this::tick);
        }
        if (connection.client.error() != 0) {
            connection.close(true);
            return false;
        }
        switch (to.state()) {
            case Link.Dialling _ -> {}
            case Link.Refused refused -> refuse(refused.refusal());
            case Link.Failed failed -> badGateway(current, to, failed.error());
            case Open open -> {
                if (fresh) {
                    fresh = false;
                    open.origin().delayAcks();
                    open.origin().expectSmall(true);
                }
                current.advance(open);
                Refusal overLimit = to.overLimit();
                if (overLimit == null) {
                    return concludeIfOver(current, to, open);
                }
                refuse(overLimit, open.out().moved() > 0);
            }
        }
        return false;
    }

    private void tick() {
        if (link != null) {
            link.settleIn();
        }
        if (link != null && exchange != null && !exchange.announceIfLong(link.permit())) {
            connection.after(1, this::tick);
        }
    }

    private boolean concludeIfOver(HttpExchange current, Link to, Open open) {
        if (current.isAnswered(open)) {
            logExchange(to, null);
            boolean switched = current.status() == ResponseHead.SWITCHING_PROTOCOLS;
            if (!current.isRequestSent(open) || (switched && !current.opensTunnel())) {
                // The origin could take the rest of the body, or what follows, for a request that we never saw.
                connection.enter(new Lingering(connection));
                return false;
            }
            if (switched) {
                link = null;
                open.out().resetCount();
                open.in().resetCount();
                connection.enter(Tunnel.upgraded(connection, to));
            }
            return !switched;
        }
        if (connection.client.error() != 0
                || (open.in().isFinished() && !open.origin().endedCleanly())) {
            connection.close(true);
        } else if (open.in().isFinished()) {
            logExchange(to, current.endsWithConnection() ? null : "the origin closed the connection early");
            connection.enter(new Lingering(connection));
        } else if (open.origin().error() != 0) {
            Lingering.discardInput(connection);
        } else if (current.endsWithConnection() && current.isRequestSent(open) && connection.client.peek() > 0) {
            // The client found the response's end, which we could not, and sent another request. It will retry that
            // request after this connection closes.
            open.origin().shutOutput();
        } else {
            to.forwardEnds(open);
        }
        return false;
    }

    private void logExchange(Link to, @Nullable String error) {
        if (exchange != null) {
            connection.relay.log.log(exchange.describe(to.permit(), to.state()).error(error));
            exchange = null;
        }
    }

    private void badGateway(HttpExchange current, Link to, String error) {
        connection.relay.log.log(
                current.describe(to.permit(), to.state()).status(502).error(error));
        answer(
                "502 Bad Gateway\r\n",
                DenialResponse.CONTENT_TYPE,
                "Postern allowed this request, but could not reach the server: " + error + "\n");
    }

    private void refuse(Refusal refusal) {
        refuse(refusal, false);
    }

    private void refuse(Refusal refusal, boolean partlySent) {
        Reason reason = refusal.verdict().reason();
        boolean malformed = reason instanceof Reason.Malformed;
        boolean responseBegan = exchange != null && exchange.status() != Decision.NONE;
        Decision decision = exchange == null
                ? refusal.describe()
                : exchange.describe(refusal, link == null ? new Link.Dialling() : link.state());
        connection.relay.log.log(responseBegan ? decision : decision.status(malformed ? 400 : 403));
        if (responseBegan) {
            exchange = null;
            connection.close(true);
        } else {
            String status = malformed ? "400 Bad Request" : "403 Forbidden";
            String text = partlySent
                    ? DenialResponse.underWay(reason)
                    : DenialResponse.body(reason, connection.relay.denialNote);
            boolean json = exchange != null && exchange.request.acceptsJson();
            answer(
                    status + "\r\n" + DenialResponse.HEADER + ": " + reason.code() + "\r\n",
                    json ? DenialResponse.JSON_TYPE : DenialResponse.CONTENT_TYPE,
                    json ? DenialResponse.json(decision, text) : text);
        }
    }

    private void answer(String statusAndHeaders, String contentType, String body) {
        boolean bodiless = exchange != null && exchange.request.method().equals("HEAD");
        exchange = null;
        String head = "HTTP/1.1 " + statusAndHeaders + "Content-Type: " + contentType + "\r\nContent-Length: "
                + body.getBytes(UTF_8).length + "\r\nConnection: close\r\n\r\n";
        connection.sayLast((bodiless ? head : head + body).getBytes(UTF_8));
    }
}
