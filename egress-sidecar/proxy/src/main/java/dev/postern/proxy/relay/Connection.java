package dev.postern.proxy.relay;

import dev.postern.policy.Flow;
import dev.postern.policy.Reason;
import dev.postern.proxy.linux.Libc;
import dev.postern.proxy.linux.SocketAddress;
import dev.postern.proxy.log.Diagnostics;
import dev.postern.proxy.relay.Ruling.Permit;
import dev.postern.proxy.relay.Ruling.Refusal;
import io.netty.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/** One connection from the workload. It runs its stages, and is the one place where they are closed. */
final class Connection {
    /** For a ClientHello or a request head. */
    static final int HEAD_SECONDS = 10;

    /** A fatal TLS alert: access_denied. */
    private static final byte[] ACCESS_DENIED = {21, 3, 3, 0, 2, 2, 49};

    final Relay relay;
    final RelaySocket client;
    final SocketAddress destination;
    private @Nullable HeldHandshake held;
    private @Nullable Stage stage;
    private @Nullable Future<?> timer;
    private boolean advancing;
    private boolean changed;
    private boolean wakeQueued;

    Connection(Relay relay, RelaySocket client, SocketAddress destination, @Nullable HeldHandshake held) {
        this.relay = relay;
        this.client = client;
        this.destination = destination;
        this.held = held;
    }

    void start() {
        client.serve(this);
        if (held == null) {
            client.startWatching(this::wake);
        }
        if (relay.gatekeeper.needsName(destination)) {
            if (finishHandshake() || client.isOpen()) {
                enter(new Naming(this));
            }
        } else {
            switch (relay.gatekeeper.byLookedUpName(destination)) {
                case Permit permit -> enter(Tunnel.unnamed(this, permit));
                case Refusal refusal -> refuse(refusal, false);
            }
        }
    }

    /** Answers the client's SYN if that was held. Returns whether it is connected, and closes if it never will be. */
    boolean finishHandshake() {
        if (held == null) {
            return true;
        }
        boolean first = !held.isAnswered();
        int outcome = client.error() != 0 ? client.error() : held.accept();
        if (outcome != 0 && outcome != -Libc.EALREADY) {
            close(true);
            return false;
        }
        if (first) {
            client.startWatching(this::wake);
        }
        held = outcome == 0 ? null : held;
        return outcome == 0;
    }

    RelaySockets sockets() {
        return relay.sockets;
    }

    /** The flow as far as it is known before the client has named it. */
    Flow bareFlow() {
        return Flow.tcp(null, destination.address(), destination.port());
    }

    void enter(Stage next) {
        leaveStage(false);
        stage = next;
        wake();
    }

    /** Acts on the ruling for a connection that starts with a ClientHello, or with nothing that names it. */
    void proceed(Ruling ruling, boolean tls) {
        switch (ruling) {
            case Permit permit ->
                enter(permit.inspected() ? new Inspected(this, permit, tls) : Tunnel.named(this, permit));
            case Refusal refusal -> refuse(refusal, tls);
        }
    }

    void refuse(Refusal refusal, boolean tls) {
        relay.log.log(refusal.describe());
        if (tls) {
            sayLast(ACCESS_DENIED);
        } else {
            close(true);
        }
    }

    static Reason stalled() {
        return new Reason.Malformed("The client sent no whole ClientHello or request head in " + HEAD_SECONDS + " s.");
    }

    /** Sends a last message, and closes once the client has had the chance to read it. */
    void sayLast(byte[] message) {
        client.send(message);
        enter(new Lingering(this));
    }

    /** A stage has one timer, which ends with the stage. */
    void after(int seconds, Runnable action) {
        cancelTimer();
        timer = sockets()
                .loop
                .schedule(
                        () -> {
                            timer = null;
                            guarded(action);
                        },
                        seconds,
                        TimeUnit.SECONDS);
    }

    boolean hasTimer() {
        return timer != null;
    }

    void cancelTimer() {
        if (timer != null) {
            timer.cancel(false);
            timer = null;
        }
    }

    void wake() {
        changed = true;
        if (advancing) {
            return;
        }
        advancing = true;
        try {
            while (changed && stage != null) {
                changed = false;
                stage.advance();
            }
        } catch (RuntimeException bug) {
            failClosed(bug);
        } finally {
            advancing = false;
            client.uncork();
        }
    }

    /** Continues this connection later, after the other connections have had their turn. */
    void wakeSoon() {
        if (!wakeQueued) {
            wakeQueued = true;
            Runnable resume = () -> {
                wakeQueued = false;
                wake();
            };
            // With execute alone it would run before the loop polls any socket, and as a timer alone it would not wait
            // for the sandbox's slice of time.
            sockets().loop.schedule(() -> sockets().loop.execute(resume), 0, TimeUnit.NANOSECONDS);
        }
    }

    void recheck() {
        if (stage != null) {
            guarded(stage::recheck);
        }
    }

    void close(boolean reset) {
        try {
            leaveStage(reset);
        } finally {
            if (held != null) {
                held.refuse();
            }
            client.close(reset);
            relay.closed(this);
        }
    }

    private void leaveStage(boolean reset) {
        Stage leaving = stage;
        stage = null;
        cancelTimer();
        if (leaving != null) {
            leaving.leave(reset);
        }
    }

    private void guarded(Runnable action) {
        try {
            action.run();
        } catch (RuntimeException bug) {
            failClosed(bug);
        }
    }

    private void failClosed(RuntimeException bug) {
        Diagnostics.warn("closed a connection to " + destination + " after an internal error", bug);
        close(true);
    }
}
