package dev.postern.proxy.intercept;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.postern.policy.Decider;
import dev.postern.policy.Flow;
import dev.postern.policy.Policy;
import dev.postern.policy.Surroundings;
import dev.postern.policy.parse.PolicyParser;
import dev.postern.proxy.intercept.budget.InspectionBudget;
import dev.postern.proxy.intercept.budget.InspectionBudget.SandboxShare;
import dev.postern.proxy.intercept.codec.InspectedConnection;
import dev.postern.proxy.intercept.credential.SandboxSecrets;
import dev.postern.proxy.intercept.filter.RequestFilter;
import dev.postern.proxy.intercept.service.InspectionResources;
import dev.postern.proxy.intercept.service.Interceptor;
import dev.postern.proxy.intercept.tls.Pem;
import dev.postern.proxy.intercept.tls.SandboxCa;
import dev.postern.proxy.intercept.tls.TlsHandshakes;
import dev.postern.proxy.intercept.tls.TrustRoots;
import dev.postern.proxy.log.Decision;
import dev.postern.proxy.relay.InspectedFlow;
import dev.postern.proxy.relay.TokenTransport;
import dev.postern.proxy.share.Quota;
import dev.postern.proxy.state.StateDirectory;
import dev.postern.proxy.upload.Uploads;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.UnpooledByteBufAllocator;
import io.netty.channel.Channel;
import io.netty.channel.ChannelFuture;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.EventLoop;
import io.netty.channel.socket.SocketChannel;
import io.netty.handler.ssl.SslContext;
import io.netty.util.ReferenceCountUtil;
import io.netty.util.concurrent.Future;
import io.netty.util.concurrent.Promise;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.InstantSource;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.junit.jupiter.api.extension.AfterEachCallback;
import org.junit.jupiter.api.extension.ExtensionContext;

/**
 * An interceptor between clients and an origin on loopback, with the test in the relay's place. A test fails unless,
 * once its clients have left, the interceptor has closed every connection and released every byte.
 */
final class Rig implements AfterEachCallback {
    static final String HOST = "api.example.test";
    static final String SECRET = "s3cr3t/Key+0123456789";
    static final String KEY_ID = "AKIAOFTHERIG";
    static final String BEARER = "allow: [{host: " + HOST + ", credential: {from: {env: TOKEN}, as: bearer}}]";
    static final Duration SHORT_DEADLINE = Duration.ofMillis(300);

    private static final long PATIENCE_SECONDS = 30;
    private static final Path ORIGIN_ROOTS = writeOriginRoots();
    private static final Path NO_STATE = Path.of("/nonexistent");
    private static final EventLoop LOOP = Endpoints.newLoop();
    private static final InspectionResources PATIENT =
            new InspectionResources(List.of(ORIGIN_ROOTS), Duration.ofSeconds(PATIENCE_SECONDS), 1);
    private static final InspectionResources IMPATIENT =
            new InspectionResources(List.of(ORIGIN_ROOTS), SHORT_DEADLINE, 1);

    final Endpoints endpoints = new Endpoints();
    private final UnpooledByteBufAllocator allocator = new UnpooledByteBufAllocator(true);
    private final BlockingQueue<Decision> log = new LinkedBlockingQueue<>();
    private final List<Channel> channels = new CopyOnWriteArrayList<>();
    private final List<Runnable> rechecks = new CopyOnWriteArrayList<>();
    private final Channel listener = Endpoints.listen(LOOP, this::accept);
    private volatile Interceptor interceptor = newInterceptor(PATIENT, NO_STATE);
    private volatile Decider decider = decider(BEARER);
    private final Uploads uploads = new Uploads(() -> decider, log::add);
    private volatile boolean tls = true;
    private volatile int dials;
    private volatile Consumer<InspectedFlow> inspector;
    private byte[] inspectorsAuthority;

    Rig policy(String document) {
        decider = decider(document);
        LOOP.submit(() -> rechecks.forEach(Runnable::run)).syncUninterruptibly();
        return this;
    }

    /** Call it before a policy has a maxUpload. */
    Rig countUploadsIn(Path state) {
        uploads.prepare(StateDirectory.open(state), InstantSource.system());
        return this;
    }

    Rig editor(RequestEditor editor) {
        interceptor.editRequests(editor);
        return this;
    }

    Rig plain() {
        tls = false;
        return this;
    }

    Rig impatient() {
        interceptor = newInterceptor(IMPATIENT, NO_STATE);
        return this;
    }

    Rig stateDirectory(Path state) {
        interceptor = newInterceptor(PATIENT, state);
        return this;
    }

    /** Runs requests through these filters in place of the product's own list. */
    Rig filters(Supplier<RequestFilter[]> filters) throws Exception {
        Duration deadline = Duration.ofSeconds(PATIENCE_SECONDS);
        SandboxCa ca = SandboxCa.create();
        TlsHandshakes handshakes = TlsHandshakes.load(new TrustRoots(List.of(ORIGIN_ROOTS)), deadline);
        SslContext toClients = handshakes.toClients(handshakes.leaves(ca, Quota.alone().certificates));
        SandboxShare budget = new InspectionBudget(1).new SandboxShare(Quota.alone().windowBytes);
        listener.closeFuture().addListener(_ -> {
            handshakes.close();
            ReferenceCountUtil.release(toClients);
        });
        inspectorsAuthority = Pem.join(List.of(ca.certificate()));
        inspector = flow -> {
            InspectedConnection connection = new InspectedConnection(flow, filters, budget, deadline);
            assertThat(connection.open()).isTrue();
            connection.startTls(handshakes, toClients);
        };
        return this;
    }

    void closeSandbox() {
        LOOP.submit(interceptor::close).syncUninterruptibly();
    }

    Rig origin(Peer.Wire wire) {
        endpoints.serve(wire, tls ? Endpoints.trustedCertificate(HOST) : null);
        return this;
    }

    Peer client(Peer.Wire wire) {
        return endpoints.connect(listener, wire, tls ? authority() : null);
    }

    Peer clientThatTrusts(byte[] authority) {
        return endpoints.connect(listener, Peer.Wire.HTTP_1, authority);
    }

    /** A client that does not start TLS, whatever the flow is. */
    Peer bareClient() {
        return endpoints.connect(listener, Peer.Wire.RAW, null);
    }

    Peer accept() {
        return endpoints.accept();
    }

    Decision logged() {
        return take(log);
    }

    int dials() {
        return dials;
    }

    long bytesHeld() {
        return allocator.metric().usedDirectMemory() + allocator.metric().usedHeapMemory();
    }

    /** The clients go, and the interceptor must then close every connection. */
    void leave() {
        endpoints.closeClients();
        await("every connection to close", () -> channels.stream().noneMatch(Channel::isOpen));
    }

    @Override
    public void afterEach(ExtensionContext context) {
        try {
            listener.close();
            leave();
            await("every buffer to be released", () -> bytesHeld() == 0);
        } finally {
            endpoints.closeOrigin();
            closeSandbox();
        }
    }

    static void await(String what, BooleanSupplier condition) {
        long start = System.nanoTime();
        while (!condition.getAsBoolean()) {
            assertThat(System.nanoTime() - start)
                    .withFailMessage("Gave up waiting for " + what)
                    .isLessThan(TimeUnit.SECONDS.toNanos(PATIENCE_SECONDS));
            LockSupport.parkNanos(2_000_000);
        }
    }

    static <T> T take(BlockingQueue<T> queue) {
        try {
            T next = queue.poll(PATIENCE_SECONDS, TimeUnit.SECONDS);
            assertThat(next).withFailMessage("Nothing came").isNotNull();
            return next;
        } catch (InterruptedException e) {
            throw new AssertionError(e);
        }
    }

    static Decider decider(String document) {
        try {
            Policy policy =
                    PolicyParser.parse("policy.yaml", document.getBytes(UTF_8)).policy();
            return new Decider(policy, Policy.EMPTY, Surroundings.USUAL);
        } catch (Exception e) {
            throw new AssertionError(e);
        }
    }

    private void accept(SocketChannel client) {
        adopt(client);
        client.pipeline().addLast(new ChannelInboundHandlerAdapter() {
            @Override
            public void channelActive(ChannelHandlerContext ctx) {
                ctx.read();
            }

            @Override
            public void channelRead(ChannelHandlerContext ctx, Object first) {
                ctx.pipeline().remove(this);
                (inspector == null ? (Consumer<InspectedFlow>) interceptor::inspect : inspector)
                        .accept(new Handed(client, (ByteBuf) first));
            }
        });
    }

    private void adopt(SocketChannel channel) {
        channel.config().setAllocator(allocator).setAutoRead(false);
        channels.add(channel);
    }

    private static Path writeOriginRoots() {
        try {
            Path upstreamCa = Files.write(Files.createTempFile("postern", ".pem"), Endpoints.originAuthority());
            upstreamCa.toFile().deleteOnExit();
            return upstreamCa;
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private static Interceptor newInterceptor(InspectionResources shared, Path state) {
        return new Interceptor(
                shared,
                Quota.alone(),
                state,
                false,
                null,
                SandboxSecrets.ofProcess(Map.of("TOKEN", SECRET, "KEY_ID", KEY_ID)::get),
                TokenTransport.none());
    }

    byte[] authority() {
        try {
            return inspector != null ? inspectorsAuthority : interceptor.caCertificatePem();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private final class Handed implements InspectedFlow {
        private final SocketChannel client;
        private final ByteBuf firstBytes;

        Handed(SocketChannel client, ByteBuf firstBytes) {
            this.client = client;
            this.firstBytes = firstBytes;
        }

        @Override
        public SocketChannel client() {
            return client;
        }

        @Override
        public ByteBuf firstBytes() {
            return firstBytes;
        }

        @Override
        public boolean tls() {
            return tls;
        }

        @Override
        public Flow flow() {
            return Flow.tcp(HOST, null, tls ? 443 : 80);
        }

        @Override
        public Decider decider() {
            return decider;
        }

        @Override
        @SuppressWarnings("NonAtomicVolatileUpdate") // only the loop writes it
        public Future<SocketChannel> dial() {
            dials++;
            Promise<SocketChannel> dialled = LOOP.newPromise();
            ChannelFuture connected = Endpoints.dial(LOOP, endpoints.origin(), Rig.this::adopt);
            connected.addListener(_ -> {
                if (connected.isSuccess()) {
                    dialled.setSuccess((SocketChannel) connected.channel());
                } else {
                    dialled.setFailure(connected.cause());
                }
            });
            return dialled;
        }

        @Override
        public void onPolicyChange(Runnable recheck) {
            rechecks.add(recheck);
        }

        @Override
        public String denialNote() {
            return "";
        }

        @Override
        public Uploads uploads() {
            return uploads;
        }

        @Override
        public void log(Decision decision) {
            log.add(decision);
        }
    }
}
