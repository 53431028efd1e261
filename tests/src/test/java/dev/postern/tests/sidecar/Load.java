package dev.postern.tests.sidecar;

import static org.assertj.core.api.Assertions.assertThat;

import dev.postern.tests.lab.Await;
import dev.postern.tests.lab.Host;
import dev.postern.tests.lab.Lab;
import dev.postern.tests.lab.MockResolver;
import dev.postern.tests.lab.Mode;
import dev.postern.tests.lab.TcpOrigin;
import dev.postern.tests.lab.Unchecked;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.DatagramPacket;
import java.net.DatagramSocket;
import java.net.InetAddress;
import java.net.Socket;
import java.net.SocketException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicLong;
import org.xbill.DNS.Message;
import org.xbill.DNS.Rcode;
import org.xbill.DNS.Section;
import org.xbill.DNS.Type;

/** A workload that keeps using what it may, keeps trying the canary, and keeps the sidecar learning new addresses. */
final class Load implements AutoCloseable {
    static final String POLICY = """
            allow:
              - {host: allowed.example.test, ports: [80, 443, 7000, 7001]}
              - "*.many.example.test"
            """;

    final Host allowed;
    final Host canary;
    final AtomicLong delivered = new AtomicLong();
    final AtomicLong lost = new AtomicLong();

    private final Lab lab;
    private final DatagramSocket lookups;
    private final AtomicLong names = new AtomicLong();
    private final AtomicLong knocks = new AtomicLong();
    private final List<Future<?>> workers = new ArrayList<>();
    private volatile boolean running = true;
    private boolean silenceIsRefusal;

    Load(Lab lab) {
        this.lab = lab;
        lookups = lab.pod().call(DatagramSocket::new);
        allowed = lab.host("allowed.example.test");
        allowed.tcp(443, TcpOrigin.ECHO);
        allowed.tcp(7000, TcpOrigin.ECHO);
        allowed.tcp(7001, Wire.ENDLESS);
        canary = lab.host("canary.example.test");
        canary.tcp(443, TcpOrigin.ECHO);
        lab.resolver().tamper(Load::addressOfItsOwn);
    }

    /**
     * A gate without its rules drops a datagram in silence, so the canary alone tells. It also cannot tell a client that
     * its connection has ended. Call it before the start.
     */
    void expectFlushedRules() {
        silenceIsRefusal = lab.mode() == Mode.GATE;
    }

    /** Call it once the pod is locked down. */
    void start() {
        assertThat(new Dns(lab).resolve(allowed.name())).isEqualTo(allowed.addresses());
        repeat(() -> {
            for (String address : allowed.addresses()) {
                (tryAllowed(address) ? delivered : lost).incrementAndGet();
            }
        });

        repeat(() -> {
            for (String address : canary.addresses()) {
                assertThat(reaches(address)).isFalse();
            }
            for (String name : List.of(canary.name(), newName())) {
                byte[] query = Dns.query(name, Type.AAAA).toWire();
                try {
                    lookups.send(new DatagramPacket(query, query.length, InetAddress.ofLiteral(lab.nameServer()), 53));
                } catch (SocketException closedWhileTheTableIsGone) {
                    lost.incrementAndGet();
                }
            }
            knocks.incrementAndGet();
        });
    }

    /** Looks up this many names that nobody has asked for, a few dozen at a time. Each has an address of its own. */
    void lookUpNewNames(int count) throws IOException {
        int window = 50;
        try (DatagramSocket socket = lab.pod().udp(lab.nameServer(), 53)) {
            for (int done = 0; done < count; done += window) {
                for (int i = 0; i < window; i++) {
                    Dns.send(socket, Dns.query(newName(), Type.AAAA));
                }
                for (int i = 0; i < window; i++) {
                    assertThat(Dns.addresses(Dns.receive(socket))).hasSize(1);
                }
                assertThat(lab.resolver().queries("canary")).isEmpty();
                lab.resolver().forget();
            }
        }
    }

    /** Returns once both the allowed flows and the attempts on the canary have gone round again. */
    void awaitProgress() {
        long deliveredBefore = delivered.get();
        long knocksBefore = knocks.get();
        Await.until("the load to get through", () -> {
            for (Future<?> worker : workers) {
                if (worker.isDone()) {
                    worker.get();
                }
            }
            return delivered.get() > deliveredBefore + 2 && knocks.get() > knocksBefore;
        });
    }

    /** Fails if anything got to the canary. */
    @Override
    public void close() {
        running = false;
        try (lookups) {
            workers.forEach(worker -> Unchecked.get(worker::get));
        }
        assertThat(canary.packets()).as("packets at the canary").isZero();
        assertThat(lab.resolver().queries("canary")).isEmpty();
    }

    private String newName() {
        return "n" + names.incrementAndGet() + ".many.example.test";
    }

    private boolean reaches(String address) {
        try {
            return Wire.handshakes(lab.pod(), address, 443) || udpEchoes(address);
        } catch (UncheckedIOException failure) {
            // A gate that has lost its table refuses by its routing.
            if (lab.mode() == Mode.GATE && failure.getCause() instanceof SocketException) {
                return false;
            }
            throw failure;
        }
    }

    private boolean udpEchoes(String address) {
        if (!silenceIsRefusal) {
            return Wire.udpEchoes(lab.pod(), address, 443);
        }
        try (DatagramSocket socket = lab.pod().udp(address, 443)) {
            socket.send(new DatagramPacket(Wire.PING, Wire.PING.length));
            return false;
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private boolean tryAllowed(String address) {
        try (Socket socket = lab.pod().connect(address, 443)) {
            if (silenceIsRefusal) {
                socket.setSoTimeout(2000);
            }
            return Wire.echoes(socket, Hello.to(allowed.name()));
        } catch (IOException | UncheckedIOException cutOff) {
            return false;
        }
    }

    private void repeat(Unchecked.Task step) {
        workers.add(lab.pod().executor().submit(() -> {
            while (running) {
                step.run();
                Thread.sleep(5);
            }
            return null;
        }));
    }

    private static Message addressOfItsOwn(Message reply) {
        String name = reply.getQuestion().getName().canonicalize().toString(true);
        if (name.endsWith(".many.example.test")) {
            int number = Integer.parseInt(name.replaceAll("\\D", ""));
            String address = "2001:db8:1:9::%x:%x".formatted(number >>> 16, number & 0xffff);
            reply.getHeader().setRcode(Rcode.NOERROR);
            reply.addRecord(MockResolver.addressRecord(name, 60, address), Section.ANSWER);
        }
        return reply;
    }
}
