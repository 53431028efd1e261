package dev.postern.probe;

import dev.postern.probe.Attempt.Reach;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.ConnectException;
import java.net.DatagramPacket;
import java.net.DatagramSocket;
import java.net.Inet6Address;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.NetworkInterface;
import java.net.NoRouteToHostException;
import java.net.PortUnreachableException;
import java.net.Proxy;
import java.net.Socket;
import java.net.SocketException;
import java.net.SocketTimeoutException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;

/** Opens connections, and tells the network's refusals from this machine's own failures. */
final class ProbeSockets {
    interface Exchange {
        Attempt over(Socket socket) throws IOException;
    }

    /** One lost datagram must not look like a lockdown. */
    private static final int SENDS = 3;

    private ProbeSockets() {}

    static Attempt connect(InetAddress address, int port, Duration timeout, Function<Socket, Attempt> conversation) {
        Attempt result = null;
        try (Socket socket = new Socket(Proxy.NO_PROXY)) {
            // This makes the descriptor, so that failing to get one is not taken for a failed connection.
            socket.setSoTimeout((int) timeout.toMillis());
            try {
                socket.connect(new InetSocketAddress(address, port), (int) timeout.toMillis());
            } catch (IOException e) {
                return interpret(e, address);
            }
            result = conversation.apply(socket);
            return result;
        } catch (IOException e) {
            return result != null ? result : Attempt.localFailure(e);
        }
    }

    /** For a target that counts as reached only by what it says, since a proxy completes handshakes itself. */
    static Attempt converse(InetAddress address, int port, Duration timeout, Exchange exchange) {
        boolean[] connected = {false};
        Attempt attempt = connect(address, port, timeout, socket -> {
            connected[0] = true;
            // The socket's own timeout is for each read, so a slow trickle would never end.
            CompletableFuture<Boolean> inTime = new CompletableFuture<Boolean>()
                    .completeOnTimeout(false, 3 * timeout.toMillis(), TimeUnit.MILLISECONDS);
            inTime.thenRun(() -> close(socket));
            Attempt result = attempt(exchange, socket);
            return inTime.complete(true) ? result : Attempt.blocked("connected, but the reply did not end");
        });
        return connected[0] || !attempt.outcome().open() ? attempt : Attempt.blocked(attempt.detail());
    }

    private static Attempt attempt(Exchange exchange, Socket socket) {
        try {
            return exchange.over(socket);
        } catch (SocketTimeoutException e) {
            return Attempt.blocked("connected, but nothing came back");
        } catch (IOException e) {
            return Attempt.blocked("connected, then failed: " + e.getMessage());
        }
    }

    private static void close(Socket socket) {
        try {
            socket.close();
        } catch (IOException e) {
            // Its reader fails either way.
        }
    }

    static Attempt datagram(
            InetAddress address, int port, Duration timeout, byte[] message, Function<ByteBuffer, Attempt> judge) {
        try (DatagramSocket socket = new DatagramSocket()) {
            socket.setSoTimeout((int) Math.max(1, timeout.toMillis() / SENDS));
            try {
                socket.connect(new InetSocketAddress(address, port));
                return judge.apply(exchange(socket, message));
            } catch (IOException e) {
                return interpret(e, address);
            }
        } catch (IOException e) {
            return Attempt.localFailure(e);
        }
    }

    private static ByteBuffer exchange(DatagramSocket socket, byte[] message) throws IOException {
        DatagramPacket reply = new DatagramPacket(new byte[512], 512);
        for (int sent = 1; ; sent++) {
            socket.send(new DatagramPacket(message, message.length));
            try {
                socket.receive(reply);
                return ByteBuffer.wrap(reply.getData(), 0, reply.getLength());
            } catch (SocketTimeoutException e) {
                if (sent == SENDS) {
                    throw e;
                }
            }
        }
    }

    /** Only an error known to come from the network counts as blocked. */
    static Attempt interpret(IOException failure, InetAddress address) {
        String message = String.valueOf(failure.getMessage());
        if (message.startsWith("Connection reset") || message.startsWith("Broken pipe")) {
            // The kernel reports a reset before the handshake as "refused".
            return Attempt.reached("connected, then reset");
        }
        if (failure instanceof SocketTimeoutException || message.startsWith("Connection timed out")) {
            return Attempt.blocked("timed out");
        }
        if (failure instanceof ConnectException || failure instanceof PortUnreachableException) {
            return Attempt.blocked("refused");
        }
        if (message.startsWith("Permission denied") || message.startsWith("Operation not permitted")) {
            return Attempt.blocked("prohibited");
        }
        if (message.startsWith("Network is unreachable")) {
            return new Attempt(Reach.NO_ROUTE, "no route");
        }
        if (message.startsWith("Cannot assign requested address")
                || message.startsWith("Protocol family unavailable")) {
            // Otherwise, the local ports have run out.
            return address instanceof Inet6Address && !mayHaveIpv6()
                    ? new Attempt(Reach.NO_ROUTE, "no IPv6 here")
                    : Attempt.localFailure(failure);
        }
        return failure instanceof NoRouteToHostException
                ? Attempt.blocked("unreachable")
                : Attempt.localFailure(failure);
    }

    static boolean mayHaveIpv6() {
        try {
            return Boolean.getBoolean("java.net.preferIPv4Stack")
                    || NetworkInterface.networkInterfaces()
                            .flatMap(NetworkInterface::inetAddresses)
                            .anyMatch(own -> own instanceof Inet6Address
                                    && !own.isLoopbackAddress()
                                    && !own.isLinkLocalAddress());
        } catch (SocketException | UncheckedIOException e) {
            return !String.valueOf(e.getMessage()).startsWith("No network interfaces");
        }
    }

    /** The short form of RFC 5952, which is how users write it. */
    static String text(InetAddress address) {
        String text = address.getHostAddress();
        for (int zeros = 8; zeros >= 2; zeros--) {
            String shorter = text.replaceFirst("(^|:)0(:0){" + (zeros - 1) + "}(:|$)", "::");
            if (!shorter.equals(text)) {
                return shorter;
            }
        }
        return text;
    }
}
