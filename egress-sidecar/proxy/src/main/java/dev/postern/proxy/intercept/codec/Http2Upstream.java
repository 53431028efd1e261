package dev.postern.proxy.intercept.codec;

import static io.netty.handler.codec.http.HttpHeaderNames.CONTENT_LENGTH;
import static io.netty.handler.codec.http.HttpHeaderNames.HOST;
import static io.netty.handler.codec.http.HttpHeaderNames.TRAILER;

import dev.postern.proxy.intercept.exchange.InspectedExchange;
import dev.postern.proxy.intercept.filter.HeaderFields;
import dev.postern.proxy.intercept.filter.InspectedRequest;
import dev.postern.proxy.intercept.filter.InspectedResponse;
import dev.postern.proxy.intercept.filter.RequestFailure;
import io.netty.buffer.ByteBuf;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.socket.SocketChannel;
import io.netty.handler.codec.http.EmptyHttpHeaders;
import io.netty.handler.codec.http.HttpHeaders;
import io.netty.handler.codec.http.HttpResponseStatus;
import io.netty.handler.codec.http2.DefaultHttp2Headers;
import io.netty.handler.codec.http2.Http2Exception;
import io.netty.handler.codec.http2.Http2Headers;
import io.netty.handler.codec.http2.Http2Stream;
import java.util.Objects;
import java.util.regex.Pattern;

/** An HTTP/2 connection to the origin. It takes requests once the origin's settings have come. */
final class Http2Upstream extends Http2Codec implements OriginConnection {
    private static final Pattern STATUS = Pattern.compile("(?!101)[1-9]\\d\\d");
    private static final int LAST_STREAM_ID = Integer.MAX_VALUE - 2;

    private final OriginPool origins;
    private boolean reported;
    private boolean served;

    private Http2Upstream(InspectedConnection owner, OriginPool origins, Parts parts) {
        super(owner, parts);
        this.origins = origins;
    }

    static Http2Upstream create(InspectedConnection owner, OriginPool origins) {
        return build(false, parts -> new Http2Upstream(owner, origins, parts));
    }

    @Override
    public boolean hasRoom() {
        return ctx.channel().isActive() && !isSpent() && connection().local().canOpenStream();
    }

    @Override
    public boolean closeIfSpare() {
        boolean spare = served && ctx.channel().isActive() && connection().numActiveStreams() == 0;
        if (spare) {
            InspectedConnection.closeNow(ctx.channel(), false);
        }
        return spare;
    }

    @Override
    public void open(InspectedExchange exchange) {
        InspectedRequest head = exchange.request();
        if (head.webSocket()) {
            exchange.stop(RequestFailure.ofOrigin(origins.destination() + " speaks only HTTP/2, and so no WebSocket."));
            return;
        }
        Http2Headers fields = new DefaultHttp2Headers(false)
                .method(head.method())
                .scheme("https")
                .authority(head.headers().get(HOST))
                .path(head.target());
        int id = connection().local().incrementAndGetNextStreamId();
        boolean end = head.length() == 0;
        encoder().writeHeaders(ctx, id, HeaderFields.toHttp2(head.headers(), fields), 0, end, ctx.newPromise());
        flushSoon();
        Http2Stream stream = connection().stream(id);
        if (stream == null || stream.state() == Http2Stream.State.CLOSED) {
            exchange.stop(RequestFailure.ofOrigin("The request's headers are longer than the origin accepts."));
            return;
        }
        UpstreamStream leg = new UpstreamStream(stream, served);
        if (end) {
            leg.markEndSent();
        }
        leg.exchange = exchange;
        bind(stream, leg);
        exchange.attach(leg);
    }

    @Override
    void onPreface() {
        reported = true;
        origins.ready(this, (SocketChannel) ctx.channel());
    }

    @Override
    void onPrefaceTimeout() {
        reportFailure("The HTTP/2 preface of " + origins.destination() + " timed out.");
    }

    @Override
    void onStreamsChanged() {
        if (isSpent() && connection().numActiveStreams() == 0) {
            ctx.executor().execute(() -> ctx.channel().close());
        }
    }

    @Override
    public void channelInactive(ChannelHandlerContext context) throws Exception {
        reportFailure(origins.destination() + " agreed on HTTP/2 and then closed the connection.");
        super.channelInactive(context);
    }

    private void reportFailure(String problem) {
        if (!reported) {
            reported = true;
            origins.failed(RequestFailure.ofOrigin(problem));
        }
    }

    private boolean isSpent() {
        return connection().goAwayReceived()
                || connection().goAwaySent()
                || connection().local().lastStreamCreated() >= LAST_STREAM_ID;
    }

    private final class UpstreamStream extends Http2Leg {
        private final boolean onReusedConnection;
        private boolean answered;

        UpstreamStream(Http2Stream stream, boolean onReusedConnection) {
            super(Http2Upstream.this, stream);
            this.onReusedConnection = onReusedConnection;
        }

        @Override
        void onHeaders(Http2Headers fields, boolean end) throws Http2Exception {
            served = true;
            InspectedExchange current = exchange;
            if (answered) {
                onTrailers(fields, end);
            } else if (current != null) {
                String code = Objects.toString(fields.status(), "");
                if (!STATUS.matcher(code).matches() || (end && code.startsWith("1"))) {
                    throw malformed();
                }
                HttpResponseStatus status = HttpResponseStatus.valueOf(Integer.parseInt(code));
                HttpHeaders headers = convert(fields);
                long length =
                        InspectedResponse.neverHasBody(status.code(), current.request()) ? 0 : frame(headers, end);
                answered = status.code() >= 200;
                current.responseHead(new InspectedResponse(status, headers, length));
                if (end && exchange != null) {
                    current.responseEnd(EmptyHttpHeaders.INSTANCE);
                }
            }
        }

        /** Gives the body's length, and makes the headers say the same in a way that HTTP/1.1 can carry. */
        private long frame(HttpHeaders headers, boolean end) {
            long length = HeaderFields.contentLength(headers, end ? 0 : HeaderFields.UNKNOWN_LENGTH);
            if (!end && (length == 0 || headers.contains(TRAILER))) {
                headers.remove(CONTENT_LENGTH);
                return HeaderFields.UNKNOWN_LENGTH;
            }
            if (length == 0) {
                headers.setInt(CONTENT_LENGTH, 0);
            }
            return length;
        }

        @Override
        void deliver(InspectedExchange to, ByteBuf data) {
            if (answered) {
                to.responseData(data);
            } else {
                data.release();
                deliverEnd(to, EmptyHttpHeaders.INSTANCE);
            }
        }

        @Override
        void deliverEnd(InspectedExchange to, HttpHeaders trailers) {
            if (answered) {
                to.responseEnd(trailers);
            } else {
                to.stop(RequestFailure.ofOrigin("The origin sent a body before its response's head."));
            }
        }

        @Override
        boolean otherSideHasRoom(InspectedExchange of) {
            return of.acceptsResponseData();
        }

        @Override
        void reportWritable(InspectedExchange to) {
            to.originWritable();
        }

        @Override
        void reportGone(InspectedExchange to, long error) {
            boolean turnedAway = connection().goAwayReceived()
                    && stream.id() > connection().local().lastStreamKnownByPeer();
            boolean stale = onReusedConnection && !ctx.channel().isActive();
            to.originGone(turnedAway ? InspectedExchange.UNPROCESSED : error, stale);
        }
    }
}
