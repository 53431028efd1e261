package dev.postern.proxy.intercept.tls;

import static io.netty.handler.ssl.ApplicationProtocolNames.HTTP_1_1;
import static io.netty.handler.ssl.ApplicationProtocolNames.HTTP_2;

import dev.postern.proxy.share.Allowance;
import io.netty.channel.Channel;
import io.netty.channel.ChannelHandlerContext;
import io.netty.handler.ssl.ApplicationProtocolConfig;
import io.netty.handler.ssl.ApplicationProtocolNegotiationHandler;
import io.netty.handler.ssl.OpenSsl;
import io.netty.handler.ssl.SslContext;
import io.netty.handler.ssl.SslContextBuilder;
import io.netty.handler.ssl.SslHandler;
import io.netty.handler.ssl.SslProvider;
import io.netty.util.ReferenceCountUtil;
import java.io.IOException;
import java.security.GeneralSecurityException;
import java.security.KeyPair;
import java.security.cert.CertificateException;
import java.time.Duration;
import java.time.InstantSource;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import javax.net.ssl.SSLException;
import javax.net.ssl.TrustManagerFactory;
import org.jspecify.annotations.Nullable;

/** TLS for both sides of an inspected flow: BoringSSL, and the JDK's for origins that BoringSSL cannot talk to. */
public final class TlsHandshakes {
    private static final int CACHED_SESSIONS = 256;

    /** Netty's own list lacks ChaCha20. */
    private static final List<String> CIPHERS = List.of(
            "TLS_AES_128_GCM_SHA256",
            "TLS_AES_256_GCM_SHA384",
            "TLS_CHACHA20_POLY1305_SHA256",
            "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
            "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
            "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
            "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
            "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256",
            "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256",
            "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA",
            "TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA",
            "TLS_RSA_WITH_AES_128_GCM_SHA256",
            "TLS_RSA_WITH_AES_128_CBC_SHA",
            "TLS_RSA_WITH_AES_256_CBC_SHA");

    /**
     * What a ClientHello offers an origin, in the order in which they are tried. A failed handshake does not tell what
     * the origin missed. Netty cannot make BoringSSL accept P-521, EdDSA or RSA-PSS keys.
     */
    public enum Offer {
        HTTP_1(SslProvider.OPENSSL_REFCNT, false),
        ANY_HTTP(SslProvider.OPENSSL_REFCNT, true),
        JDK_HTTP_1(SslProvider.JDK, false),
        JDK_ANY_HTTP(SslProvider.JDK, true);

        private final SslProvider provider;
        private final boolean http2;

        Offer(SslProvider provider, boolean http2) {
            this.provider = provider;
            this.http2 = http2;
        }

        /** Null after the last. */
        @Nullable
        public Offer next(boolean onlyWithHttp2) {
            return Stream.of(values())
                    .filter(later -> later.compareTo(this) > 0 && (later.http2 || !onlyWithHttp2))
                    .findFirst()
                    .orElse(null);
        }

        /** BoringSSL's state is not on the heap. */
        public int extraHeap() {
            return provider == SslProvider.JDK ? 48 * 1024 : 0;
        }
    }

    private final KeyPair leafKeys;
    private final Duration deadline;
    private final TrustManagerFactory trust;
    private final Map<Offer, SslContext> toOrigins = new EnumMap<>(Offer.class);

    /** Told how a handshake ended, before any decrypted byte is passed on. */
    public interface HandshakeListener {
        void established(boolean http2);

        void failed(Throwable cause);
    }

    private TlsHandshakes(KeyPair leafKeys, TrustManagerFactory trust, Duration deadline) throws SSLException {
        this.leafKeys = leafKeys;
        this.deadline = deadline;
        this.trust = trust;
        toOrigins(Offer.HTTP_1);
        toOrigins(Offer.ANY_HTTP);
    }

    /** Slow: not for the event loop. */
    public static TlsHandshakes load(TrustRoots roots, Duration deadline) throws IOException {
        if (!OpenSsl.isAvailable()) {
            throw new IOException("BoringSSL did not load: " + OpenSsl.unavailabilityCause());
        }
        try {
            return new TlsHandshakes(Certificates.newKeys(), roots.verifier(), deadline);
        } catch (GeneralSecurityException e) {
            throw new IOException(e.getMessage(), e);
        }
    }

    public LeafCertificates leaves(SandboxCa ca, Allowance cacheSize) {
        return new LeafCertificates(ca, leafKeys, cacheSize, InstantSource.system());
    }

    /** Each sandbox has its own, so that none can resume another's session. The caller releases it. */
    public SslContext toClients(LeafCertificates own) throws SSLException {
        return build(SslContextBuilder.forServer(own.keyManager()), Offer.ANY_HTTP);
    }

    public void close() {
        toOrigins.values().forEach(ReferenceCountUtil::release);
        toOrigins.clear();
    }

    public void accept(Channel client, SslContext toClients, String host, HandshakeListener outcome) {
        handshake(client, toClients.newHandler(client.alloc(), host, -1), outcome);
    }

    /** The handshake fails unless the origin's chain leads to a root and its certificate names {@code host}. */
    public void connect(Channel origin, String host, int port, Offer offer, HandshakeListener outcome) {
        try {
            handshake(origin, toOrigins(offer).newHandler(origin.alloc(), host, port), outcome);
        } catch (SSLException e) {
            origin.close();
            outcome.failed(e);
        }
    }

    /** Null unless the handshake failed because the origin's certificate could not be verified. */
    public static @Nullable Throwable certificateProblem(Throwable failure) {
        Throwable step = failure;
        while (step != null && !(step instanceof CertificateException)) {
            step = step.getCause();
        }
        return step;
    }

    /** The innermost message of a failed dial or handshake, with no full stop. Nothing was sent, so it quotes no secret. */
    public static String describe(Throwable failure) {
        Throwable root = failure;
        while (root.getCause() != null && root.getCause().getMessage() != null) {
            root = root.getCause();
        }
        String message = root.getMessage();
        return message == null ? "the connection was closed" : message.replaceFirst("\\.$", "");
    }

    private void handshake(Channel channel, SslHandler handler, HandshakeListener outcome) {
        handler.setHandshakeTimeoutMillis(deadline.toMillis());
        handler.handshakeFuture().addListener(done -> {
            if (!done.isSuccess()) {
                outcome.failed(done.cause());
                channel.close();
            }
        });
        channel.pipeline().addLast(new Negotiation(outcome)).addFirst(handler);
    }

    /** Few origins need the JDK's, so those are made on first use. */
    private SslContext toOrigins(Offer offer) throws SSLException {
        SslContext context = toOrigins.get(offer);
        if (context == null) {
            context = build(
                    SslContextBuilder.forClient().trustManager(trust).endpointIdentificationAlgorithm("HTTPS"), offer);
            toOrigins.put(offer, context);
        }
        return context;
    }

    private static SslContext build(SslContextBuilder builder, Offer offer) throws SSLException {
        if (offer.provider == SslProvider.JDK) {
            // The JDK supports only what its own security settings allow.
            builder.ciphers(null, (_, _, supported) -> supported.toArray(String[]::new));
        } else {
            builder.ciphers(CIPHERS);
        }
        return builder.sslProvider(offer.provider)
                .protocols("TLSv1.3", "TLSv1.2")
                .sessionCacheSize(CACHED_SESSIONS)
                .applicationProtocolConfig(new ApplicationProtocolConfig(
                        ApplicationProtocolConfig.Protocol.ALPN,
                        ApplicationProtocolConfig.SelectorFailureBehavior.NO_ADVERTISE,
                        ApplicationProtocolConfig.SelectedListenerFailureBehavior.ACCEPT,
                        offer.http2 ? List.of(HTTP_2, HTTP_1_1) : List.of(HTTP_1_1)))
                .build();
    }

    private static final class Negotiation extends ApplicationProtocolNegotiationHandler {
        private final HandshakeListener outcome;

        Negotiation(HandshakeListener outcome) {
            super(HTTP_1_1);
            this.outcome = outcome;
        }

        @Override
        protected void configurePipeline(ChannelHandlerContext ctx, String protocol) {
            outcome.established(protocol.equals(HTTP_2));
        }

        /** The handshake's future reports the cause. */
        @Override
        protected void handshakeFailure(ChannelHandlerContext ctx, Throwable cause) {
            ctx.close();
        }

        @Override
        public void exceptionCaught(ChannelHandlerContext ctx, Throwable cause) {
            ctx.close();
        }
    }
}
