package dev.postern.proxy.intercept;

import dev.postern.proxy.intercept.Peer.Wire;
import dev.postern.proxy.intercept.tls.LeafCertificates;
import dev.postern.proxy.intercept.tls.Pem;
import dev.postern.proxy.intercept.tls.SandboxCa;
import dev.postern.proxy.linux.HalfCloseSafeEpoll;
import dev.postern.proxy.share.Quota;
import io.netty.bootstrap.Bootstrap;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.channel.Channel;
import io.netty.channel.ChannelFuture;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.ChannelInitializer;
import io.netty.channel.EventLoop;
import io.netty.channel.IoHandlerFactory;
import io.netty.channel.MultiThreadIoEventLoopGroup;
import io.netty.channel.epoll.EpollIoHandler;
import io.netty.channel.epoll.EpollServerSocketChannel;
import io.netty.channel.epoll.EpollSocketChannel;
import io.netty.channel.socket.SocketChannel;
import io.netty.handler.codec.http.HttpClientCodec;
import io.netty.handler.codec.http.HttpDecoderConfig;
import io.netty.handler.codec.http.HttpServerCodec;
import io.netty.handler.codec.http2.Http2FrameCodecBuilder;
import io.netty.handler.codec.http2.Http2MultiplexHandler;
import io.netty.handler.codec.http2.Http2Settings;
import io.netty.handler.codec.http2.Http2StreamChannel;
import io.netty.handler.codec.http2.Http2StreamChannelBootstrap;
import io.netty.handler.ssl.ApplicationProtocolConfig;
import io.netty.handler.ssl.SslContext;
import io.netty.handler.ssl.SslContextBuilder;
import io.netty.handler.ssl.SslHandler;
import io.netty.handler.ssl.SslProvider;
import io.netty.util.ReferenceCountUtil;
import io.netty.util.concurrent.DefaultThreadFactory;
import java.io.ByteArrayInputStream;
import java.net.InetAddress;
import java.net.SocketAddress;
import java.security.KeyPairGenerator;
import java.time.Instant;
import java.time.InstantSource;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.function.Consumer;

/** The sockets of one test's clients and origin. */
final class Endpoints {
    private static final EventLoop LOOP = newLoop();
    private static final SandboxCa ORIGIN_AUTHORITY = newAuthority();

    private static final HttpDecoderConfig ROOMY = new HttpDecoderConfig()
            .setMaxInitialLineLength(1 << 17)
            .setMaxHeaderSize(1 << 17)
            .setMaxChunkSize(1 << 16);

    private final BlockingQueue<Peer> accepted = new LinkedBlockingQueue<>();
    private final List<Channel> clients = new CopyOnWriteArrayList<>();
    private final List<Channel> originChannels = new CopyOnWriteArrayList<>();
    private volatile SocketAddress origin;
    volatile int originStreamLimit = 1000;
    volatile Consumer<Peer> onAccept = accepted::add;

    /** With no certificate it speaks plain HTTP. In HTTP/2 it refuses every other protocol. */
    void serve(Wire wire, SslContextBuilder certificate) {
        SslContext tls = certificate == null ? null : build(certificate, wire);
        Channel listener = listen(LOOP, channel -> {
            originChannels.add(channel);
            if (tls != null) {
                channel.pipeline().addLast(tls.newHandler(channel.alloc()));
            }
            if (wire == Wire.HTTP_2) {
                Http2Settings settings = new Http2Settings().maxConcurrentStreams(originStreamLimit);
                speakHttp2(
                        channel,
                        Http2FrameCodecBuilder.forServer()
                                .initialSettings(settings)
                                .decoderEnforceMaxRstFramesPerWindow(0, 0));
                return;
            }
            if (wire == Wire.HTTP_1) {
                channel.pipeline().addLast(new HttpServerCodec(ROOMY));
            }
            onAccept.accept(attach(channel));
        });
        originChannels.add(listener);
        origin = listener.localAddress();
    }

    SocketAddress origin() {
        return origin;
    }

    /** The origin's next connection or, in HTTP/2, its next stream. */
    Peer accept() {
        return Rig.take(accepted);
    }

    Peer connect(Channel listener, Wire wire, byte[] authority) {
        SslContext tls = authority == null
                ? null
                : build(SslContextBuilder.forClient().trustManager(new ByteArrayInputStream(authority)), wire);
        Channel channel = dial(LOOP, listener.localAddress(), socket -> {
                    if (tls != null) {
                        socket.pipeline().addLast(tls.newHandler(socket.alloc(), Rig.HOST, 443));
                    }
                    if (wire == Wire.HTTP_2) {
                        speakHttp2(socket, Http2FrameCodecBuilder.forClient());
                        return;
                    }
                    if (wire == Wire.HTTP_1) {
                        socket.pipeline().addLast(new HttpClientCodec(ROOMY, false, false));
                    }
                    attach(socket);
                })
                .syncUninterruptibly()
                .channel();
        clients.add(channel);
        if (tls != null) {
            channel.pipeline().get(SslHandler.class).handshakeFuture().syncUninterruptibly();
        }
        return wire == Wire.HTTP_2 ? newStream(channel) : channel.pipeline().get(Peer.class);
    }

    /** Where the next request on this client's connection goes. */
    static Peer next(Peer client) {
        return client.channel instanceof Http2StreamChannel stream ? newStream(stream.parent()) : client;
    }

    void closeClients() {
        clients.forEach(Endpoints::drop);
    }

    boolean originIsAlone() {
        return originChannels.stream().noneMatch(channel -> channel instanceof SocketChannel && channel.isOpen());
    }

    void closeOrigin() {
        originChannels.forEach(Endpoints::drop);
    }

    /** Closes the socket, with no goodbye in TLS or HTTP/2. */
    static void drop(Channel channel) {
        Channel socket = channel instanceof Http2StreamChannel ? channel.parent() : channel;
        LOOP.submit(() -> socket.unsafe().close(socket.voidPromise())).syncUninterruptibly();
    }

    static byte[] originAuthority() {
        return Pem.join(List.of(ORIGIN_AUTHORITY.certificate()));
    }

    static SslContextBuilder trustedCertificate(String host) {
        return trustedCertificate(host, Instant.now());
    }

    static SslContextBuilder trustedCertificate(String host, Instant issued) {
        return certificate(ORIGIN_AUTHORITY, host, issued);
    }

    static SslContextBuilder strangersCertificate(String host) {
        return certificate(newAuthority(), host, Instant.now());
    }

    static EventLoop newLoop() {
        IoHandlerFactory epoll = HalfCloseSafeEpoll.around(EpollIoHandler.newFactory());
        return new MultiThreadIoEventLoopGroup(1, new DefaultThreadFactory("test", true), epoll).next();
    }

    static Channel listen(EventLoop loop, Consumer<SocketChannel> setUp) {
        return new ServerBootstrap()
                .group(loop)
                .channel(EpollServerSocketChannel.class)
                .childHandler(initializer(setUp))
                .bind(InetAddress.getLoopbackAddress(), 0)
                .syncUninterruptibly()
                .channel();
    }

    static ChannelFuture dial(EventLoop loop, SocketAddress address, Consumer<SocketChannel> setUp) {
        return new Bootstrap()
                .group(loop)
                .channel(EpollSocketChannel.class)
                .handler(initializer(setUp))
                .connect(address);
    }

    private void speakHttp2(SocketChannel channel, Http2FrameCodecBuilder codec) {
        ChannelInboundHandlerAdapter ignoreTheRest = new ChannelInboundHandlerAdapter() {
            @Override
            public void channelRead(ChannelHandlerContext ctx, Object message) {
                ReferenceCountUtil.release(message);
            }

            @Override
            public void exceptionCaught(ChannelHandlerContext ctx, Throwable cause) {}
        };
        channel.pipeline()
                .addLast(codec.validateHeaders(false).build())
                .addLast(new Http2MultiplexHandler(initializer(stream -> onAccept.accept(attach(stream)))))
                .addLast(ignoreTheRest);
    }

    private static Peer newStream(Channel connection) {
        return attach(new Http2StreamChannelBootstrap(connection)
                .open()
                .syncUninterruptibly()
                .getNow());
    }

    private static Peer attach(Channel channel) {
        Peer peer = new Peer(channel);
        channel.pipeline().addLast(peer);
        return peer;
    }

    private static <C extends Channel> ChannelInitializer<C> initializer(Consumer<C> setUp) {
        return new ChannelInitializer<>() {
            @Override
            protected void initChannel(C channel) {
                setUp.accept(channel);
            }
        };
    }

    private static SslContext build(SslContextBuilder builder, Wire wire) {
        return unchecked(builder.sslProvider(SslProvider.JDK)
                .applicationProtocolConfig(new ApplicationProtocolConfig(
                        ApplicationProtocolConfig.Protocol.ALPN,
                        ApplicationProtocolConfig.SelectorFailureBehavior.FATAL_ALERT,
                        ApplicationProtocolConfig.SelectedListenerFailureBehavior.ACCEPT,
                        wire == Wire.HTTP_2 || wire == Wire.RAW_HTTP_2 ? "h2" : "http/1.1"))::build);
    }

    private static SslContextBuilder certificate(SandboxCa authority, String host, Instant issued) {
        var keys = leaves(authority, InstantSource.fixed(issued)).keyManager();
        return SslContextBuilder.forServer(keys.getPrivateKey(host), keys.getCertificateChain(host));
    }

    static LeafCertificates leaves(SandboxCa authority, InstantSource clock) {
        KeyPairGenerator generator = unchecked(() -> KeyPairGenerator.getInstance("EC"));
        generator.initialize(256);
        return new LeafCertificates(authority, generator.generateKeyPair(), Quota.alone().certificates, clock);
    }

    private static SandboxCa newAuthority() {
        return unchecked(SandboxCa::create);
    }

    private static <T> T unchecked(Callable<T> task) {
        try {
            return task.call();
        } catch (Exception e) {
            throw new AssertionError(e);
        }
    }
}
