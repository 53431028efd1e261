package dev.postern.proxy.relay;

import dev.postern.policy.Flow;
import dev.postern.policy.Reason;
import dev.postern.proxy.linux.Libc;
import dev.postern.proxy.log.Diagnostics;
import dev.postern.proxy.relay.Dialer.Dialled;
import dev.postern.proxy.relay.Ruling.Permit;
import dev.postern.proxy.relay.Ruling.Refusal;
import dev.postern.proxy.upload.Meter;
import dev.postern.proxy.upload.Uploads;
import io.netty.util.concurrent.Future;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** The upstream side of a connection, from the dial to the close. */
final class Link {
    /** The client's TCP keep-alives reach only the relay, so we send our own before a NAT gateway's idle timeout. */
    static final int KEEP_ALIVE_SECONDS = 60;

    /** A peer that has half closed may vanish without a last FIN. */
    private static final int HALF_CLOSED_KEEP_ALIVE_SECONDS = 10;

    sealed interface State {}

    record Dialling() implements State {}

    record Open(Pump out, Pump in) implements State {
        RelaySocket origin() {
            return in.from;
        }
    }

    record Refused(Refusal refusal) implements State {}

    record Failed(String error) implements State {}

    private static final State DIALLING = new Dialling();

    private final Connection connection;
    private final Future<Dialled> dial;
    private Permit permit;
    private @Nullable Flow judgedAs;
    private State state = DIALLING;
    private boolean settled;
    private boolean closed;

    Link(Connection connection, Permit permit) {
        this.connection = connection;
        this.permit = permit;
        Refusal overLimit = chargeForDial();
        this.dial = overLimit == null
                ? connection.relay.dialer.dial(permit)
                : connection.sockets().loop.newFailedFuture(new Dialer.RefusedException(overLimit));
        dial.addListener(_ -> dialled());
    }

    /** A dial may look the name up twice, or hand it to an upstream proxy, even if no byte follows. */
    private @Nullable Refusal chargeForDial() {
        Flow flow = permit.flow();
        Meter meter = connection.relay.uploads.ofConnection(flow);
        Reason refusal =
                meter == null ? null : meter.take(2L * Uploads.sizeOfLookup(Objects.toString(flow.host(), "")));
        return refusal == null ? null : new Refusal(flow, refusal);
    }

    /** Call it whenever the permit or the policy has changed. */
    private void findLimits() {
        if (state instanceof Open open) {
            open.out()
                    .countWith(
                            connection.relay.uploads.ofConnection(Objects.requireNonNullElse(judgedAs, permit.flow())));
        }
    }

    /** Null unless the client's next bytes would pass an upload limit. */
    @Nullable
    Refusal overLimit() {
        Reason reason = state instanceof Open open ? open.out().overLimit() : null;
        return reason == null ? null : new Refusal(permit.flow(), reason);
    }

    State state() {
        return state;
    }

    Permit permit() {
        return permit;
    }

    /**
     * Reuses this link for another permit, if that permit leads to the same host or address. Returns whether it does.
     */
    boolean adopt(Permit other) {
        Dialer dialer = connection.relay.dialer;
        boolean sameHost = other.flow().host() != null
                && other.flow().host().equals(permit.flow().host());
        if (other.inspected()) {
            return false;
        }
        if (sameHost) {
            permit = new Permit(permit.flow(), other.verdict(), permit.basis());
            return true;
        }
        boolean sameAddress = other.flow().address() != null
                && other.flow().address().equals(permit.flow().address())
                && state instanceof Open
                && dialer.proxyFor(other.target()) == null
                && dialer.proxyFor(permit.target()) == null;
        if (sameAddress) {
            permit = other;
            judgedAs = null;
            findLimits();
        }
        return sameAddress;
    }

    /** Null if the new policy still allows it. */
    @Nullable
    Refusal recheck() {
        Ruling now = connection.relay.gatekeeper.again(permit, connection.destination);
        // An unnamed flow may now pass under another name of its address, and so under that name's limits.
        judgedAs = now.flow();
        findLimits();
        return now instanceof Refusal refusal ? refusal : null;
    }

    /** Turns on TCP keep-alive. Only connections that last get it, which saves short ones the system calls. */
    void settleIn() {
        if (!settled) {
            settled = true;
            keepAlive();
        }
    }

    private void keepAlive() {
        if (settled && state instanceof Open open) {
            boolean halfClosed = open.out().isFinished() || open.in().isFinished();
            int seconds = halfClosed ? HALF_CLOSED_KEEP_ALIVE_SECONDS : KEEP_ALIVE_SECONDS;
            open.origin().keepAlive(seconds);
            connection.client.keepAlive(seconds);
        }
    }

    /** Forwards a half-close from either side. The other direction stays open. */
    void forwardEnds(Open open) {
        boolean news = open.out().isFinished() && open.origin().shutOutput();
        news |= open.in().isFinished() && connection.client.shutOutput();
        if (news) {
            keepAlive();
        }
    }

    /** Why the origin's side broke, if it did. */
    @Nullable
    String error() {
        return switch (state) {
            case Failed failed -> failed.error();
            case Open open
            when open.origin().error() != 0 && !open.origin().endedCleanly() ->
                "the connection to the origin broke: "
                        + Libc.describe(open.origin().error());
            default -> null;
        };
    }

    void close(boolean reset) {
        closed = true;
        dial.cancel(false);
        if (state instanceof Open open) {
            open.out().release();
            open.in().release();
            open.origin().close(reset);
        }
    }

    private void dialled() {
        if (closed) {
            if (dial.isSuccess()) {
                dial.getNow().socket().close(true);
            }
            return;
        }
        if (dial.isSuccess()) {
            RelaySocket origin = dial.getNow().socket();
            permit = dial.getNow().permit();
            origin.handTo(connection::wake);
            state = new Open(
                    new Pump(connection, connection.client, origin), new Pump(connection, origin, connection.client));
            findLimits();
            keepAlive();
        } else if (dial.cause() instanceof Dialer.RefusedException refused) {
            state = new Refused(refused.refusal);
        } else {
            state = new Failed(Diagnostics.describe(dial.cause()));
        }
        connection.wake();
    }
}
