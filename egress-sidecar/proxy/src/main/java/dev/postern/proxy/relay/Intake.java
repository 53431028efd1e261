package dev.postern.proxy.relay;

import dev.postern.policy.Address;
import dev.postern.policy.AddressKind;
import dev.postern.policy.Flow;
import dev.postern.policy.Reason;
import dev.postern.policy.Verdict;
import dev.postern.proxy.firewall.Conntrack;
import dev.postern.proxy.firewall.HeldSyn;
import dev.postern.proxy.linux.BareReset;
import dev.postern.proxy.linux.Libc;
import dev.postern.proxy.linux.Marks;
import dev.postern.proxy.linux.Polled;
import dev.postern.proxy.linux.SocketAddress;
import dev.postern.proxy.linux.Sockets;
import dev.postern.proxy.log.Callers;
import dev.postern.proxy.log.Decision;
import dev.postern.proxy.log.Diagnostics;
import io.netty.util.concurrent.Future;
import io.netty.util.concurrent.Promise;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Takes the connections that the kernel redirects, and gives them to the relay. Its ports are ephemeral, so that no
 * workload can block a restart by holding one. Use it on the loop only.
 */
public final class Intake {
    private static final int ACCEPTS_PER_TURN = 64;

    /** Only the redirect leads from this port on loopback to the proxy. */
    private static final int SELF_TEST_PORT = 1;

    private final Relay relay;
    private final RelaySockets sockets;
    private final Marks marks;
    private final Conntrack conntrack;

    /** The clients whose handshakes are held. Each sends its SYN again while it waits. */
    private final Set<SocketAddress> waiting = new HashSet<>();

    private final List<Listener> listeners = new ArrayList<>();
    private @Nullable Promise<Address> selfTest;
    private int spare;

    public Intake(Relay relay, Conntrack conntrack) {
        this.relay = relay;
        this.sockets = relay.sockets;
        this.marks = sockets.network.marks();
        this.conntrack = conntrack;
        this.spare = sockets.network.tcp(Address.ipv4(0));
        sockets.network.onClose(() -> Libc.close(spare));
    }

    /** Returns the port. */
    public int listen(Address wildcard) throws IOException {
        Listener listener =
                new Listener(opened(sockets.network.listen(new SocketAddress(wildcard, 0))), wildcard.isIpv4());
        sockets.network.onClose(listener::close);
        listeners.add(listener);
        return listener.port;
    }

    public void start() {
        listeners.forEach(Listener::resume);
    }

    /** Returns a port for held handshakes. A socket stays bound to it, so that the kernel gives it to nobody else. */
    public int reservePort(Address wildcard) throws IOException {
        int fd = opened(sockets.network.reserve(new SocketAddress(wildcard, 0)));
        sockets.network.onClose(() -> Libc.close(fd));
        return Sockets.localAddress(fd).port();
    }

    /** Succeeds once a flow has come through the kernel's redirect, with its original destination known. */
    public Future<Address> testRedirect(Address loopback) {
        Promise<Address> arrived = sockets.loop.newPromise();
        selfTest = arrived;
        Future<Race.Winner> dial = Race.start(sockets, loopback, null, SELF_TEST_PORT, marks.selfTest());
        dial.addListener(_ -> {
            if (dial.isSuccess()) {
                dial.getNow().socket().close();
            } else {
                arrived.tryFailure(dial.cause());
            }
        });
        return arrived;
    }

    /** Sends one SYN to this destination as a test. The firewall drops it. */
    public void sendTestPacket(SocketAddress destination) {
        Race.start(sockets, destination.address(), null, destination.port(), marks.selfTest())
                .cancel(false);
    }

    public void held(HeldSyn syn) {
        SocketAddress from = syn.from();
        SocketAddress to = syn.to();
        SocketAddress destination = waiting.contains(from) ? null : conntrack.unansweredDestination(from, to);
        if (destination == null) {
            return;
        }
        int fd = sockets.network.bind(to);
        if (fd < 0) {
            refuseWithSpare(syn, destination, fd);
        } else if (isFull(destination)) {
            refuse(fd, syn);
            Libc.close(fd);
        } else {
            Callers callers = relay.log.callers();
            if (callers != null) {
                callers.saw(destination.toString(), from.port(), false);
            }
            waiting.add(from);
            relay.take(fd, destination, new HeldHandshake(this, fd, syn));
        }
    }

    /** Refusing takes a socket too, so one descriptor is kept for when there is no other. */
    private void refuseWithSpare(HeldSyn syn, SocketAddress destination, int error) {
        logOverload(destination, "The sidecar has no socket for this connection: " + Libc.describe(error) + ".");
        Libc.close(spare);
        spare = sockets.network.bind(syn.to());
        if (spare >= 0) {
            refuse(spare, syn);
            Libc.close(spare);
        }
        spare = sockets.network.tcp(syn.to().address());
    }

    void answered(SocketAddress from) {
        waiting.remove(from);
    }

    /**
     * A sidecar may not send a bare reset, so its mark makes the firewall answer the client's reply to our SYN with an
     * ICMP error. That would not do in a gate, since older releases of gVisor ignore the error.
     */
    void refuse(int socket, HeldSyn syn) {
        if (sockets.network.isGate()) {
            Libc.close(spare);
            BareReset.send(sockets.network, syn.to(), syn.from(), syn.sequence() + 1);
            spare = sockets.network.tcp(syn.to().address());
        } else {
            Sockets.setOption(socket, Sockets.SOL_SOCKET, Sockets.SO_MARK, marks.refusal());
            Sockets.connect(socket, syn.from());
        }
        // Otherwise the next connection from the same port would be refused too.
        conntrack.forget(syn.from(), syn.to());
    }

    private boolean isFull(SocketAddress destination) {
        if (sockets.isFull()) {
            logOverload(
                    destination,
                    "The sidecar is at its limit of " + sockets.limit()
                            + " sockets, two for each connection. Close some connections, or raise the sidecar's memory limit.");
        }
        return sockets.isFull();
    }

    private void logOverload(SocketAddress destination, String problem) {
        relay.log.log(Decision.connect(
                Flow.tcp(null, destination.address(), destination.port()),
                new Verdict.Deny(new Reason.Overload(problem))));
    }

    private static int opened(int fd) throws IOException {
        if (fd < 0) {
            throw new IOException("cannot open a port for the proxy: " + Libc.describe(fd));
        }
        return fd;
    }

    private final class Listener extends Polled {
        private final boolean ipv4;
        private final int port;
        private boolean starved;

        Listener(int fd, boolean ipv4) {
            super(fd);
            this.ipv4 = ipv4;
            this.port = Sockets.localAddress(fd).port();
        }

        void resume() {
            if (isOpen()) {
                watch(sockets.loop, IN);
            }
        }

        @Override
        protected void ready(int events) {
            for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
                int fd = Sockets.accept(number());
                if (fd == -Libc.EAGAIN) {
                    return;
                }
                if (fd < 0) {
                    pause(fd);
                    return;
                }
                starved = false;
                accepted(fd);
            }
        }

        private void accepted(int fd) {
            SocketAddress destination = Sockets.originalDestination(fd, ipv4);
            if (destination == null
                    || AddressKind.of(destination.address()) == AddressKind.LOOPBACK
                    || (destination.port() == port && destination.equals(Sockets.localAddress(fd)))) {
                // This is not egress: it is our own self-test, or the workload has connected to this port directly.
                if (selfTest != null && destination != null && destination.port() == SELF_TEST_PORT) {
                    selfTest.trySuccess(destination.address());
                }
                Libc.close(fd);
            } else if (isFull(destination)) {
                Sockets.resetOnClose(fd);
                Libc.close(fd);
            } else {
                Callers callers = relay.log.callers();
                if (callers != null) {
                    callers.saw(destination.toString(), Sockets.peerPort(fd), false);
                }
                relay.take(fd, destination, null);
            }
        }

        /**
         * Stops accepting for a moment. The waiting clients keep the listener readable, so the loop would otherwise
         * spin.
         */
        private void pause(int error) {
            if (!starved) {
                Diagnostics.warn("cannot accept connections for now: " + Libc.describe(error));
            }
            starved = true;
            unwatch();
            sockets.loop.schedule(this::resume, 100, TimeUnit.MILLISECONDS);
        }
    }
}
