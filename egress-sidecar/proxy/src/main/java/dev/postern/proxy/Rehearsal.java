package dev.postern.proxy;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import dev.postern.policy.Decider;
import dev.postern.policy.Policy;
import dev.postern.proxy.dns.DnsServer;
import dev.postern.proxy.dns.DnsService;
import dev.postern.proxy.dns.ResolvConf;
import dev.postern.proxy.dns.Resolver;
import dev.postern.proxy.dns.Upstreams;
import dev.postern.proxy.firewall.Firewall;
import dev.postern.proxy.firewall.Wiring;
import dev.postern.proxy.intercept.credential.SandboxSecrets;
import dev.postern.proxy.intercept.service.Interceptor;
import dev.postern.proxy.ledger.Ledger;
import dev.postern.proxy.linux.Marks;
import dev.postern.proxy.linux.SandboxNetwork;
import dev.postern.proxy.linux.SocketAddress;
import dev.postern.proxy.linux.Sockets;
import dev.postern.proxy.log.DecisionLog;
import dev.postern.proxy.log.LineSink;
import dev.postern.proxy.relay.Relay;
import dev.postern.proxy.relay.TokenTransport;
import dev.postern.proxy.share.Quota;
import dev.postern.proxy.state.StateDirectory;
import dev.postern.proxy.status.Metrics;
import dev.postern.proxy.status.Status;
import dev.postern.proxy.status.StatusRoutes;
import dev.postern.proxy.status.StatusServer;
import dev.postern.proxy.upload.Uploads;
import io.netty.channel.IoEventLoop;
import java.io.IOException;
import java.io.OutputStream;
import java.net.DatagramPacket;
import java.net.DatagramSocket;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.nio.file.Path;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.jar.JarEntry;
import java.util.jar.JarFile;
import org.xbill.DNS.DClass;
import org.xbill.DNS.Message;
import org.xbill.DNS.Name;
import org.xbill.DNS.Record;
import org.xbill.DNS.Type;

/**
 * Goes through a sidecar's start and its first flows, on loopback and without the kernel's layer, so that the build can
 * put their classes and call sites into the AOT cache. It needs no privileges and enforces nothing.
 */
public final class Rehearsal {
    private static final int PATIENCE_MILLIS = 60_000;

    private final Engine engine =
            new Engine(Tuning.USUAL, List.of(), new LineSink(OutputStream.nullOutputStream(), "rehearsal"), null, 1);
    private final Tenancy tenancy = engine.admit();
    private final IoEventLoop loop = tenancy.loop();
    private final Metrics metrics = new Metrics();
    private final DecisionLog log = new DecisionLog(engine.output, metrics, Tuning.USUAL.logRate(), tenancy.quota());
    private final ResolvConf conf = ResolvConf.parse("nameserver 127.0.0.1\nsearch svc.example\noptions ndots:5");
    private final SandboxNetwork network = SandboxNetwork.ofProcess(Marks.NONE);
    private final Decider decider;
    private final Ledger ledger;

    private Rehearsal(Path policy, Path scratch) throws ConfigurationException, EnforcementException, IOException {
        decider = new Decider(PolicyFile.policy(policy).read(), Policy.EMPTY, PodNetwork.surroundings(network, conf));
        StateDirectory state = StateDirectory.open(scratch.resolve("state"));
        ledger = new Ledger(state, decider, false, tenancy.quota().ledgerEntries);
        new ExpiryTimer(loop, () -> {}).follow(decider.stack().at(Instant.now()));
        Interceptor.warmUp();
        new Interceptor(
                        tenancy.host().inspection,
                        tenancy.quota(),
                        state.path(),
                        true,
                        scratch.resolve("trust"),
                        SandboxSecrets.deliveredOnly(),
                        TokenTransport.none())
                .publishTrust();
    }

    /** {@code allowed} is a name that the policy allows. */
    public static void run(Path policy, String allowed, Path scratch) throws Exception {
        Rehearsal rehearsal = new Rehearsal(policy, scratch);
        Resolver resolver = rehearsal.lookUp(allowed);
        rehearsal.relay(resolver);
        loadTheRest();
    }

    /**
     * Runs lookups through two DNS servers. One forwards to the other, which has no upstream and makes up an answer.
     */
    private Resolver lookUp(String allowed) throws Exception {
        Resolver blind = resolver(List.of());
        SocketAddress upstream = serveDns(blind, true);
        Resolver resolver = resolver(List.of(upstream));
        for (SocketAddress server : List.of(upstream, serveDns(resolver, false))) {
            for (String name : List.of(allowed, "denied.svc.example")) {
                try (DatagramSocket client = new DatagramSocket(new SocketAddress(server.address(), 0).toInet())) {
                    client.setSoTimeout(PATIENCE_MILLIS);
                    Message query = new Message(1);
                    query.addRecord(Record.newRecord(Name.fromString(name + "."), Type.A, DClass.IN), 0);
                    client.send(new DatagramPacket(query.toWire(), query.numBytes(), server.toInet()));
                    client.receive(new DatagramPacket(new byte[512], 512));
                }
            }
        }
        Firewall.rehearse(
                new Wiring(
                        network.marks(),
                        List.of(new Wiring.Listeners(true, 1, 1, 1, 1)),
                        conf.nameServers(),
                        List.of(upstream),
                        List.of(StatusServer.PORT),
                        List.of(upstream),
                        Map.of(),
                        decider.surroundings()),
                ledger,
                decider);
        return resolver;
    }

    private Resolver resolver(List<SocketAddress> servers) {
        return new Resolver(
                loop, new Upstreams(loop, network, servers, SidecarConfig.DNS_TIMEOUT), conf, metrics, Quota.alone());
    }

    private SocketAddress serveDns(Resolver resolver, boolean makesUp) throws Exception {
        DnsServer server = new DnsServer(loop, network, resolver, resolver);
        server.serve(new DnsService(loop, () -> decider, conf, ledger, _ -> true, log, uploads(), _ -> makesUp));
        loop.submit(() -> server.listenTcp(PodNetwork.LOOPBACK4)).get();
        return new SocketAddress(
                PodNetwork.LOOPBACK4,
                loop.submit(() -> server.listenUdp(PodNetwork.LOOPBACK4, 0)).get());
    }

    private Uploads uploads() {
        return new Uploads(() -> decider, log::log);
    }

    /** The status port stands in for an origin. On port 80 the host is denied, so nothing is dialled. */
    private void relay(Resolver resolver) throws Exception {
        Relay relay = new Relay(new Relay.Parts(
                loop,
                tenancy.host().budget,
                network,
                () -> decider,
                ledger,
                resolver,
                List.of(),
                null,
                1,
                "",
                log,
                uploads(),
                _ -> {}));
        StatusRoutes routes = new StatusRoutes(
                () -> new Status(true, decider, null, null, null, 0, 0, null, List.of(), List.of()),
                metrics,
                log.denials(),
                List.of(),
                true);
        InetSocketAddress status = (InetSocketAddress) new StatusServer(routes, log.probeMarks(), _ -> true, network)
                .listen(loop, new SocketAddress(PodNetwork.LOOPBACK4, 0).toInet())
                .sync()
                .channel()
                .localAddress();
        for (String path : List.of("/readyz", "/status", "/metrics")) {
            try (Socket client = new Socket(status.getAddress(), status.getPort())) {
                get(client, path);
            }
        }
        int listener = network.listen(new SocketAddress(PodNetwork.LOOPBACK4, 0));
        for (int port : List.of(status.getPort(), 80)) {
            try (Socket client = new Socket(
                    status.getAddress(), Sockets.localAddress(listener).port())) {
                loop.execute(() -> relay.take(Sockets.accept(listener), new SocketAddress(PodNetwork.LOOPBACK4, port)));
                get(client, "/healthz");
            }
        }
        loop.submit(log::summarise).get();
    }

    private static void get(Socket client, String path) throws IOException {
        client.setSoTimeout(PATIENCE_MILLIS);
        client.getOutputStream()
                .write(("GET " + path + " HTTP/1.1\r\nHost: denied.example\r\n\r\n").getBytes(ISO_8859_1));
        client.getInputStream().readAllBytes();
    }

    /** Skips the inspection classes: most pods never need them, and each cached class has a cost in every pod. */
    private static void loadTheRest() throws Exception {
        try (JarFile jar = new JarFile(Path.of(Rehearsal.class
                        .getProtectionDomain()
                        .getCodeSource()
                        .getLocation()
                        .toURI())
                .toFile())) {
            for (String entry : jar.stream().map(JarEntry::getName).toList()) {
                if (entry.endsWith(".class") && !entry.contains("/intercept/")) {
                    Class.forName(entry.substring(0, entry.lastIndexOf('.')).replace('/', '.'));
                }
            }
        }
    }
}
