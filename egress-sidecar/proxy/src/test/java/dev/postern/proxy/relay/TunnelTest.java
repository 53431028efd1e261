package dev.postern.proxy.relay;

import static java.nio.charset.StandardCharsets.US_ASCII;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.postern.policy.Address;
import dev.postern.policy.Decider;
import dev.postern.proxy.Deciders;
import dev.postern.proxy.dns.ResolvConf;
import dev.postern.proxy.dns.Resolver;
import dev.postern.proxy.dns.Upstreams;
import dev.postern.proxy.ledger.Ledger;
import dev.postern.proxy.linux.Libc;
import dev.postern.proxy.linux.Marks;
import dev.postern.proxy.linux.SandboxNetwork;
import dev.postern.proxy.linux.SocketAddress;
import dev.postern.proxy.linux.Sockets;
import dev.postern.proxy.log.Decision;
import dev.postern.proxy.log.DecisionLog;
import dev.postern.proxy.log.LineSink;
import dev.postern.proxy.share.Quota;
import dev.postern.proxy.state.StateDirectory;
import dev.postern.proxy.status.Metrics;
import dev.postern.proxy.upload.Uploads;
import io.netty.channel.IoEventLoop;
import io.netty.channel.SingleThreadIoEventLoop;
import io.netty.channel.epoll.EpollIoHandler;
import io.netty.util.concurrent.DefaultThreadFactory;
import java.io.IOException;
import java.io.OutputStream;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.SocketException;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLEngine;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** A tunnel between two sockets on loopback. It needs no privilege and no firewall. */
@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class TunnelTest {
    private static final Address LOOPBACK = Address.parse("127.0.0.1");

    private final IoEventLoop loop =
            new SingleThreadIoEventLoop(null, new DefaultThreadFactory("tunnel", true), EpollIoHandler.newFactory());
    private final BlockingQueue<Decision> logged = new LinkedBlockingQueue<>();

    /** A name may lead to loopback only under an address rule. */
    private volatile Decider policy = Deciders.of("{allow: [127.0.0.1, a.test], deny: [denied.test]}");

    private Relay relay;
    private Socket client;
    private Socket origin;

    @BeforeEach
    void connect(@TempDir Path directory) throws Exception {
        SandboxNetwork network = SandboxNetwork.ofProcess(Marks.NONE);
        Metrics metrics = new Metrics();
        DecisionLog log =
                new DecisionLog(new LineSink(OutputStream.nullOutputStream(), "test"), metrics, 1000, Quota.alone());
        log.observe(logged::add);
        Ledger ledger = new Ledger(StateDirectory.open(directory), policy, false);
        ledger.record("a.test", List.of(), List.of(LOOPBACK), null);
        Resolver resolver = new Resolver(
                loop,
                new Upstreams(loop, network, List.of(), Duration.ZERO),
                ResolvConf.parse(""),
                metrics,
                Quota.alone());
        relay = new Relay(new Relay.Parts(
                loop,
                new MemoryBudget(loop, false, 1),
                network,
                () -> policy,
                ledger,
                resolver,
                List.of(),
                null,
                15,
                "",
                log,
                new Uploads(() -> policy, log::log),
                _ -> {}));

        int listener = network.listen(new SocketAddress(LOOPBACK, 0));
        try (ServerSocket server = new ServerSocket(0, 1, LOOPBACK.toInet())) {
            client =
                    new Socket(LOOPBACK.toInet(), Sockets.localAddress(listener).port());
            loop.submit(() -> relay.take(Sockets.accept(listener), new SocketAddress(LOOPBACK, server.getLocalPort())))
                    .get();
            origin = server.accept();
        } finally {
            Libc.close(listener);
        }
    }

    @AfterEach
    void close() throws Exception {
        loop.submit(relay::abandonAll).get();
        client.close();
        origin.close();
        loop.shutdownGracefully(0, 1, TimeUnit.SECONDS).await();
    }

    @Test
    void theServerMaySpeakFirstAndEachSideEndsByItself() throws Exception {
        pass(origin, client, "banner".getBytes(US_ASCII));
        client.getOutputStream().write("last words".getBytes(US_ASCII));
        client.shutdownOutput();
        assertThat(origin.getInputStream().readAllBytes()).asString().isEqualTo("last words");
        origin.getOutputStream().write("reply".getBytes(US_ASCII));
        origin.close();

        assertThat(client.getInputStream().readAllBytes()).asString().isEqualTo("reply");
        Decision line = lastLine();
        assertThat(List.of(line.verdict().label(), line.flow().host(), line.bytesOut(), line.bytesIn()))
                .containsExactly("allow", "a.test", 10L, 11L);
    }

    @Test
    void aHelloForTheAllowedNamePassesAfterOtherWords() throws Exception {
        pass(client, origin, "STARTTLS\r\n".getBytes(US_ASCII));

        pass(client, origin, hello("a.test"));
    }

    @Test
    void aHelloForADeniedNameNeverReachesTheOrigin() throws Exception {
        pass(client, origin, "STARTTLS\r\n".getBytes(US_ASCII));

        client.getOutputStream().write(hello("denied.test"));

        assertReset(origin);
        assertThat(lastLine().verdict().denial().code()).isEqualTo("deny-rule");
    }

    @Test
    void aRevocationResetsBothEnds() throws Exception {
        pass(client, origin, "ping".getBytes(US_ASCII));
        loop.submit(relay::recheck).get();
        pass(origin, client, "pong".getBytes(US_ASCII));

        policy = Deciders.of("deny: [127.0.0.1]");
        loop.submit(relay::recheck).get();

        assertReset(client);
        assertReset(origin);
        assertThat(lastLine().verdict().label()).isEqualTo("deny");
    }

    @Test
    void theOriginsResetReachesTheClientAsAReset() throws Exception {
        pass(origin, client, "half a file".getBytes(US_ASCII));

        origin.setSoLinger(true, 0);
        origin.close();

        assertReset(client);
        assertThat(lastLine().error()).contains("broke");
    }

    /** A connection that lasts a second has an earlier line, with no bytes. */
    private Decision lastLine() throws InterruptedException {
        Decision line = logged.take();
        return line.bytesOut() == Decision.NONE ? logged.take() : line;
    }

    private static void pass(Socket from, Socket to, byte[] bytes) throws IOException {
        from.getOutputStream().write(bytes);
        assertThat(to.getInputStream().readNBytes(bytes.length)).isEqualTo(bytes);
    }

    private static void assertReset(Socket socket) {
        assertThatThrownBy(() -> socket.getInputStream().read()).isInstanceOf(SocketException.class);
    }

    private static byte[] hello(String name) throws Exception {
        SSLEngine engine = SSLContext.getDefault().createSSLEngine(name, 443);
        engine.setUseClientMode(true);
        ByteBuffer out = ByteBuffer.allocate(engine.getSession().getPacketBufferSize());
        engine.wrap(ByteBuffer.allocate(0), out);
        return Arrays.copyOf(out.array(), out.position());
    }
}
