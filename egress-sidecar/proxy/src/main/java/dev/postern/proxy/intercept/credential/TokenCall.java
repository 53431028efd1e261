package dev.postern.proxy.intercept.credential;

import static dev.postern.proxy.intercept.tls.TlsHandshakes.describe;
import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.util.stream.Collectors.joining;

import dev.postern.policy.Credential;
import dev.postern.policy.Rule;
import dev.postern.proxy.intercept.filter.HeaderFields;
import dev.postern.proxy.intercept.tls.TlsHandshakes;
import dev.postern.proxy.intercept.tls.TlsHandshakes.Offer;
import dev.postern.proxy.relay.TokenTransport;
import io.netty.buffer.Unpooled;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.SimpleChannelInboundHandler;
import io.netty.channel.socket.SocketChannel;
import io.netty.handler.codec.http.DefaultFullHttpRequest;
import io.netty.handler.codec.http.FullHttpRequest;
import io.netty.handler.codec.http.FullHttpResponse;
import io.netty.handler.codec.http.HttpClientCodec;
import io.netty.handler.codec.http.HttpHeaderNames;
import io.netty.handler.codec.http.HttpHeaderValues;
import io.netty.handler.codec.http.HttpMethod;
import io.netty.handler.codec.http.HttpObjectAggregator;
import io.netty.handler.codec.http.HttpVersion;
import io.netty.util.concurrent.Future;
import java.io.IOException;
import java.net.URI;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;

/** One request to a token server, over verified TLS. It follows no redirect. */
final class TokenCall {
    private static final Duration DEADLINE = Duration.ofSeconds(15);
    private static final int MAX_ANSWER_BYTES = 64 * 1024;

    private final Credential.Issued source;
    private final TokenProtocol protocol;
    private final Rule owner;
    private final TokenTransport transport;
    private final TlsHandshakes tls;
    private final CompletableFuture<IssuedToken> result = new CompletableFuture<>();

    TokenCall(
            Credential.Issued source, TokenProtocol protocol, Rule owner, TokenTransport transport, TlsHandshakes tls) {
        this.source = source;
        this.protocol = protocol;
        this.owner = owner;
        this.transport = transport;
        this.tls = tls;
    }

    CompletableFuture<IssuedToken> start() {
        Future<?> timer = transport.schedule(DEADLINE, () -> fail("did not answer in " + DEADLINE.toSeconds() + " s."));
        atEnd(() -> timer.cancel(false));
        dial(Offer.HTTP_1);
        return result;
    }

    private void dial(Offer offer) {
        Future<SocketChannel> dialled = transport.dialer().apply(source, owner);
        atEnd(() -> dialled.cancel(false));
        dialled.addListener(_ -> {
            if (dialled.isSuccess()) {
                handshake(dialled.getNow(), offer);
            } else {
                fail("was not reached: " + describe(dialled.cause()) + ".");
            }
        });
    }

    private void handshake(SocketChannel channel, Offer offer) {
        atEnd(channel::close);
        if (result.isDone()) {
            return;
        }
        channel.config().setAllowHalfClosure(false).setAutoRead(true);
        tls.connect(channel, source.url().getHost(), source.port(), offer, new TlsHandshakes.HandshakeListener() {
            @Override
            public void established(boolean http2) {
                channel.pipeline()
                        .addLast(new HttpClientCodec(), new HttpObjectAggregator(MAX_ANSWER_BYTES), new AnswerReader());
                channel.writeAndFlush(request());
            }

            @Override
            public void failed(Throwable cause) {
                handshakeFailed(cause, offer);
            }
        });
    }

    private void handshakeFailed(Throwable cause, Offer offer) {
        Throwable unverified = TlsHandshakes.certificateProblem(cause);
        if (unverified != null) {
            fail("has a certificate that could not be verified, so nothing was sent to it: " + describe(unverified)
                    + ". If a private CA signed it, give that CA to the sidecar with --upstream-ca.");
        } else if (offer == Offer.HTTP_1 && !result.isDone()) {
            dial(Offer.JDK_HTTP_1);
        } else {
            fail("failed the TLS handshake.");
        }
    }

    private FullHttpRequest request() {
        URI url = source.url();
        String form = protocol.form().entrySet().stream()
                .map(field -> field.getKey() + "=" + HeaderFields.percentEncoded(field.getValue()))
                .collect(joining("&"));
        FullHttpRequest request = new DefaultFullHttpRequest(
                HttpVersion.HTTP_1_1,
                HttpMethod.POST,
                url.getRawPath() + (url.getRawQuery() == null ? "" : "?" + url.getRawQuery()),
                Unpooled.copiedBuffer(form, ISO_8859_1));
        request.headers()
                .set(HttpHeaderNames.HOST, url.getRawAuthority())
                .set(HttpHeaderNames.USER_AGENT, "postern")
                .set(HttpHeaderNames.ACCEPT, protocol.answerType())
                .set(HttpHeaderNames.CONTENT_TYPE, HttpHeaderValues.APPLICATION_X_WWW_FORM_URLENCODED)
                .setInt(HttpHeaderNames.CONTENT_LENGTH, form.length())
                .set(HttpHeaderNames.CONNECTION, HttpHeaderValues.CLOSE);
        String authorization = protocol.authorization();
        if (authorization != null) {
            request.headers().set(HttpHeaderNames.AUTHORIZATION, authorization);
        }
        return request;
    }

    private void atEnd(Runnable cleanUp) {
        var _ = result.whenComplete((_, _) -> cleanUp.run());
    }

    private void fail(String problem) {
        result.completeExceptionally(
                Unavailable.because("the token server " + source.url().getRawAuthority() + " " + problem));
    }

    private final class AnswerReader extends SimpleChannelInboundHandler<FullHttpResponse> {
        @Override
        protected void channelRead0(ChannelHandlerContext ctx, FullHttpResponse answer) {
            try {
                if (answer.decoderResult().isFailure()) {
                    fail("did not answer in HTTP.");
                } else if (answer.status().code() >= 200) {
                    result.complete(protocol.read(
                            answer.status().code(), answer.content().toString(ISO_8859_1)));
                }
            } catch (IOException refused) {
                fail(String.valueOf(refused.getMessage()));
            }
        }

        @Override
        public void exceptionCaught(ChannelHandlerContext ctx, Throwable cause) {
            fail("broke off its answer, or sent more than " + MAX_ANSWER_BYTES / 1024 + " KiB.");
        }

        @Override
        public void channelInactive(ChannelHandlerContext ctx) {
            fail("closed the connection without an answer.");
        }
    }
}
