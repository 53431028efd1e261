package dev.postern.control.telemetry;

import dev.postern.policy.Address;
import dev.postern.policy.Version;
import dev.postern.proxy.Sidecar;
import dev.postern.proxy.log.Diagnostics;
import io.netty.buffer.Unpooled;
import io.netty.channel.Channel;
import io.netty.channel.ChannelFutureListener;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.SimpleChannelInboundHandler;
import io.netty.handler.codec.http.DefaultFullHttpRequest;
import io.netty.handler.codec.http.FullHttpRequest;
import io.netty.handler.codec.http.HttpClientCodec;
import io.netty.handler.codec.http.HttpHeaderNames;
import io.netty.handler.codec.http.HttpHeaderValues;
import io.netty.handler.codec.http.HttpMethod;
import io.netty.handler.codec.http.HttpObject;
import io.netty.handler.codec.http.HttpResponse;
import io.netty.handler.codec.http.HttpVersion;
import io.netty.handler.ssl.SslContext;
import io.netty.util.concurrent.EventExecutor;
import io.netty.util.concurrent.Future;
import io.netty.util.concurrent.Promise;
import java.io.IOException;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/** Posts to one endpoint over the sidecar's own sockets, a connection at a time. It follows no redirect. */
final class Poster {
    private static final int TIMEOUT_SECONDS = 5;

    private final Sidecar sidecar;
    private final String role;
    private final PostTarget endpoint;
    private final Predicate<Address> guard;
    private final @Nullable SslContext tls;
    private final String userAgent = "postern/" + Version.current();
    private boolean failing;

    /** {@code role} names the endpoint in warnings. Only an address that {@code guard} accepts is dialled. */
    Poster(Sidecar sidecar, String role, PostTarget endpoint, Predicate<Address> guard, @Nullable SslContext tls) {
        this.sidecar = sidecar;
        this.role = role;
        this.endpoint = endpoint;
        this.guard = guard;
        this.tls = endpoint.tls() ? tls : null;
    }

    EventExecutor loop() {
        return sidecar.loop();
    }

    /** Gives the response's status. Call it on the loop. */
    Future<Integer> post(Map<String, String> headers, byte[] body) {
        Promise<Integer> status = loop().newPromise();
        Future<?> timer = loop().schedule(
                        () -> status.tryFailure(new IOException("no answer in " + TIMEOUT_SECONDS + " s")),
                        TIMEOUT_SECONDS,
                        TimeUnit.SECONDS);
        status.addListener(_ -> timer.cancel(false));
        status.addListener(_ -> warnOfOutage(status));
        Future<? extends Channel> dialled = sidecar.dialOut(endpoint.host(), endpoint.port(), guard);
        dialled.addListener(_ -> {
            if (!dialled.isSuccess()) {
                status.tryFailure(dialled.cause());
                return;
            }
            Channel channel = dialled.getNow();
            status.addListener(_ -> channel.close());
            if (!status.isDone()) {
                send(channel, request(headers, body), status);
            }
        });
        return status;
    }

    private void send(Channel channel, FullHttpRequest request, Promise<Integer> status) {
        if (tls != null) {
            channel.pipeline().addLast(tls.newHandler(channel.alloc(), endpoint.host(), endpoint.port()));
        }
        channel.pipeline().addLast(new HttpClientCodec(), new StatusReader(status));
        channel.config().setAutoRead(true);
        channel.writeAndFlush(request).addListener(ChannelFutureListener.FIRE_EXCEPTION_ON_FAILURE);
    }

    private FullHttpRequest request(Map<String, String> headers, byte[] body) {
        FullHttpRequest request = new DefaultFullHttpRequest(
                HttpVersion.HTTP_1_1, HttpMethod.POST, endpoint.target(), Unpooled.wrappedBuffer(body));
        endpoint.headers().forEach(request.headers()::set);
        headers.forEach(request.headers()::set);
        request.headers()
                .set(HttpHeaderNames.HOST, endpoint.toString())
                .set(HttpHeaderNames.USER_AGENT, userAgent)
                .set(HttpHeaderNames.CONNECTION, HttpHeaderValues.CLOSE)
                .set(HttpHeaderNames.CONTENT_LENGTH, body.length);
        return request;
    }

    /** Warns once when the endpoint starts to fail, and again only after it has recovered. */
    private void warnOfOutage(Future<Integer> status) {
        boolean failed = !status.isSuccess() || status.getNow() >= 300;
        if (failed && !failing) {
            String cause = status.isSuccess()
                    ? "status " + status.getNow()
                    : status.cause().getMessage();
            Diagnostics.warn("Cannot post to " + role + " at " + endpoint + ": " + cause);
        }
        failing = failed;
    }

    private static final class StatusReader extends SimpleChannelInboundHandler<HttpObject> {
        private final Promise<Integer> status;

        StatusReader(Promise<Integer> status) {
            this.status = status;
        }

        @Override
        protected void channelRead0(ChannelHandlerContext ctx, HttpObject message) {
            if (message.decoderResult().isFailure()) {
                status.tryFailure(new IOException("the answer is not HTTP"));
            } else if (message instanceof HttpResponse response
                    && response.status().code() >= 200) {
                status.trySuccess(response.status().code());
            }
        }

        @Override
        public void channelInactive(ChannelHandlerContext ctx) {
            status.tryFailure(new IOException("closed without an answer"));
        }

        @Override
        public void exceptionCaught(ChannelHandlerContext ctx, Throwable cause) {
            status.tryFailure(cause);
        }
    }
}
