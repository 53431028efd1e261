package dev.postern.proxy.relay;

import dev.postern.policy.Reason;
import dev.postern.proxy.log.Decision;
import dev.postern.proxy.relay.Link.Open;
import dev.postern.proxy.relay.Ruling.Permit;
import dev.postern.proxy.relay.Ruling.Refusal;
import dev.postern.proxy.wire.Body;
import dev.postern.proxy.wire.ClientHello;
import dev.postern.proxy.wire.Guess;
import dev.postern.proxy.wire.MalformedException;
import java.nio.ByteBuffer;
import org.jspecify.annotations.Nullable;

/** Relays bytes both ways, unread, for as long as both ends like. */
final class Tunnel implements Stage {
    /**
     * How far into an unnamed stream a ClientHello is looked for, since STARTTLS sends one after a short plain
     * exchange.
     */
    private static final int WATCHED_BYTES = 4096;

    private final Connection connection;
    private final Link link;
    private final long start = System.nanoTime();
    private boolean watching;
    private boolean flowing;
    private int seconds;
    private long helloWaitStart;
    private boolean superseded;
    private @Nullable Refusal refusal;

    private Tunnel(Connection connection, Link link, boolean watching) {
        this.connection = connection;
        this.link = link;
        this.watching = watching;
    }

    static Tunnel named(Connection connection, Permit permit) {
        return new Tunnel(connection, new Link(connection, permit), false);
    }

    /** Dials at once, without waiting for a name. If the client sends one later, it is still checked. */
    static Tunnel unnamed(Connection connection, Permit permit) {
        return new Tunnel(connection, new Link(connection, permit), true);
    }

    static Tunnel upgraded(Connection connection, Link link) {
        return new Tunnel(connection, link, false);
    }

    @Override
    public void advance() {
        if (seconds == 0 && !connection.hasTimer()) {
            connection.after(1, this::tick);
        }
        switch (link.state()) {
            case Link.Dialling _ -> {
                if (connection.client.error() != 0) {
                    connection.close(true);
                }
            }
            case Open open -> {
                if (connection.finishHandshake()) {
                    relay(open);
                }
            }
            case Link.Refused refused -> refuse(refused.refusal());
            case Link.Failed _ -> connection.close(true);
        }
    }

    @Override
    public void recheck() {
        Refusal revoked = link.recheck();
        if (revoked != null) {
            refuse(revoked);
        }
    }

    @Override
    public void leave(boolean reset) {
        if (!superseded) {
            Ruling ruling = refusal != null ? refusal : link.permit();
            Decision decision = ruling.describe().since(start);
            if (link.state() instanceof Open open) {
                decision.bytes(open.out().moved(), open.in().moved());
            }
            connection.relay.log.log((seconds > 0 ? decision.closing() : decision).error(link.error()));
        }
        link.close(reset);
    }

    private void relay(Open open) {
        if (!flowing) {
            flowing = true;
            open.in().allow(Body.ENDLESS);
            open.out().allow(watching ? 0 : Body.ENDLESS);
        }
        open.out().run();
        while (watching && open.out().isIdle() && connection.client.peek() > 0) {
            if (!watch(open)) {
                return;
            }
            open.out().run();
            if (helloWaitStart != 0) {
                break;
            }
        }
        open.in().run();
        Refusal overLimit = link.overLimit();
        if (overLimit != null) {
            refuse(overLimit);
        } else {
            finishIfOver(open);
        }
    }

    private void finishIfOver(Open open) {
        RelaySocket origin = open.origin();
        if (connection.client.error() != 0 || (open.in().isFinished() && !origin.endedCleanly())) {
            connection.close(true);
        } else if (open.in().isFinished() && open.out().isFinished()) {
            connection.close(false);
        } else if (origin.error() == 0) {
            link.forwardEnds(open);
        } else if (open.in().isFinished()) {
            connection.enter(new Lingering(connection));
        } else {
            // The origin accepts no more bytes, but its last ones have not reached the client yet. The client may be
            // blocked in a write, so its input is discarded.
            Lingering.discardInput(connection);
        }
    }

    /** Looks at the client's next bytes before they go. Returns false if that ended this stage. */
    private boolean watch(Open open) {
        ByteBuffer bytes = connection.sockets().bytes();
        int available = connection.client.peek();
        boolean first = open.out().moved() == 0;
        if (first && open.in().moved() == 0 && connection.relay.gatekeeper.needsName(connection.destination)) {
            return supersede(() -> connection.enter(new Naming(connection)));
        }
        Guess guess = ClientHello.guess(bytes, available);
        if (guess == Guess.NO || (guess == Guess.TOO_SHORT_TO_TELL && !first)) {
            helloWaitStart = 0;
            watching = open.out().moved() + available < WATCHED_BYTES;
            open.out().allow(watching ? available : Body.ENDLESS);
            return true;
        }
        try {
            ClientHello hello = guess == Guess.YES ? ClientHello.parse(bytes, available) : null;
            return hello == null ? awaitRestOfHello() : check(hello, open);
        } catch (MalformedException e) {
            return refuse(new Refusal(link.permit().flow(), e.reason()));
        }
    }

    private boolean awaitRestOfHello() {
        if (!connection.client.awaitMore()) {
            return refuse(new Refusal(link.permit().flow(), Connection.stalled()));
        }
        helloWaitStart = helloWaitStart == 0 ? System.nanoTime() : helloWaitStart;
        if (!connection.hasTimer()) {
            connection.after(1, this::tick);
        }
        return true;
    }

    private boolean check(ClientHello hello, Open open) {
        helloWaitStart = 0;
        watching = false;
        String name = hello.serverName();
        Ruling ruling = name == null ? link.permit() : connection.relay.gatekeeper.named(name, connection.destination);
        if (name == null || (ruling instanceof Permit permit && link.adopt(permit))) {
            open.out().allow(Body.ENDLESS);
            return true;
        }
        if (open.out().moved() == 0 && open.in().moved() == 0) {
            return supersede(() -> connection.proceed(ruling, true));
        }
        return refuse(
                ruling instanceof Refusal refused
                        ? refused
                        : new Refusal(
                                ruling.flow(),
                                new Reason.HostMismatch(link.permit().flow().destination(), name)));
    }

    /** Drops this dial and starts the connection again. That is safe because no bytes have passed either way. */
    private boolean supersede(Runnable restart) {
        superseded = true;
        restart.run();
        return false;
    }

    private boolean refuse(Refusal why) {
        refusal = why;
        connection.close(true);
        return false;
    }

    /** A connection that lasts is logged while it is open, so that a kill cannot hide it. */
    private void tick() {
        if (seconds++ == 0) {
            link.settleIn();
            connection.relay.log.log(link.permit().describe());
        }
        if (helloWaitStart != 0 && System.nanoTime() - helloWaitStart > Connection.HEAD_SECONDS * 1_000_000_000L) {
            refuse(new Refusal(link.permit().flow(), Connection.stalled()));
        } else if (helloWaitStart != 0) {
            connection.after(1, this::tick);
        }
    }
}
