package dev.postern.proxy.intercept.codec;

import static io.netty.handler.codec.http.HttpHeaderNames.CONTENT_LENGTH;

import dev.postern.policy.Reason;
import dev.postern.proxy.intercept.exchange.DownstreamLeg;
import dev.postern.proxy.intercept.exchange.InspectedExchange;
import dev.postern.proxy.intercept.filter.HeaderFields;
import dev.postern.proxy.intercept.filter.InspectedRequest;
import dev.postern.proxy.intercept.filter.InspectedResponse;
import dev.postern.proxy.intercept.filter.RequestDenial;
import io.netty.buffer.ByteBuf;
import io.netty.channel.ChannelHandlerContext;
import io.netty.handler.codec.http.EmptyHttpHeaders;
import io.netty.handler.codec.http.HttpHeaders;
import io.netty.handler.codec.http2.DefaultHttp2Headers;
import io.netty.handler.codec.http2.Http2Error;
import io.netty.handler.codec.http2.Http2Exception;
import io.netty.handler.codec.http2.Http2Headers;
import io.netty.handler.codec.http2.Http2Stream;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** Serves a workload's HTTP/2 connection. */
final class Http2Downstream extends Http2Codec implements InspectedConnection.DownstreamHandler {
    /** HTTP/1.1 servers want a length with these even when there is no body. */
    private static final Set<String> METHODS_WITH_BODY = Set.of("POST", "PUT", "PATCH");

    private boolean refused;

    private Http2Downstream(InspectedConnection owner, Parts parts) {
        super(owner, parts);
        // Netty would apply the limit only once the client has acknowledged it.
        connection().remote().maxActiveStreams(MAX_STREAMS);
    }

    static Http2Downstream create(InspectedConnection owner) {
        return build(true, parts -> new Http2Downstream(owner, parts));
    }

    @Override
    public boolean isIdle() {
        return connection().numActiveStreams() == 0;
    }

    @Override
    public List<InspectedExchange> exchanges() {
        List<InspectedExchange> exchanges = new ArrayList<>();
        for (Http2Leg leg : legs()) {
            if (leg.exchange != null) {
                exchanges.add(leg.exchange);
            }
        }
        return exchanges;
    }

    @Override
    void onPrefaceTimeout() {
        owner.logRefusal(new Reason.Malformed("The client's HTTP/2 preface timed out."));
    }

    @Override
    void onNewStream(Http2Stream stream, Http2Headers fields, boolean end) throws Http2Exception {
        // Unlike an answer, a reset frees the stream at once, and tells the client that it may try again.
        if (!owner.budget()
                .hasHeapFor(
                        InspectedExchange.HEAP + 2 * Http2Leg.STREAM_HEAP + fields.size() * HeaderFields.FIELD_HEAP)) {
            owner.logRefusal(new Reason.Overload(owner.budget().describeFull()));
            resetStream(ctx, stream.id(), Http2Error.REFUSED_STREAM.code(), ctx.newPromise());
            flushSoon();
            return;
        }
        DownstreamStream leg = new DownstreamStream(stream);
        bind(stream, leg);
        HttpHeaders headers = leg.convert(fields);
        String method = Objects.toString(fields.method(), "");
        if (end && METHODS_WITH_BODY.contains(method) && !headers.contains(CONTENT_LENGTH)) {
            headers.addInt(CONTENT_LENGTH, 0);
        }
        long length = HeaderFields.contentLength(headers, end ? 0 : HeaderFields.UNKNOWN_LENGTH);
        String path = Objects.toString(fields.path(), "");
        InspectedExchange exchange =
                new InspectedExchange(owner, leg, new InspectedRequest(method, path, headers, length));
        leg.exchange = exchange;
        boolean sound = "https".equals(Objects.toString(fields.scheme()))
                && (path.startsWith("/") || path.equals("*"))
                && !fields.contains(":protocol");
        if (sound || method.equals("CONNECT")) {
            exchange.start();
        } else {
            exchange.stop(
                    RequestDenial.malformed("An HTTP/2 request needs the :scheme https, a :path and no :protocol."));
        }
        if (end) {
            exchange.requestEnd(EmptyHttpHeaders.INSTANCE);
        }
    }

    @Override
    protected void onStreamError(
            ChannelHandlerContext context, boolean outbound, Throwable cause, Http2Exception.StreamException error) {
        if (!outbound && error.error() != Http2Error.STREAM_CLOSED) {
            Http2Leg leg = legOf(connection().stream(error.streamId()));
            Reason reason = reasonFor(error);
            if (leg != null && leg.exchange != null) {
                leg.exchange.stop(new RequestDenial(400, reason));
            } else {
                owner.logRefusal(reason);
            }
        }
        super.onStreamError(context, outbound, cause, error);
        flushSoon();
    }

    @Override
    protected void onConnectionError(
            ChannelHandlerContext context, boolean outbound, Throwable cause, @Nullable Http2Exception error) {
        if (!outbound && !refused && error != null && context.channel().isActive()) {
            refused = true;
            owner.logRefusal(reasonFor(error));
        }
        super.onConnectionError(context, outbound, cause, error);
    }

    /** Netty's own message may quote a header. */
    private static Reason reasonFor(Http2Exception error) {
        if (error instanceof Http2Exception.HeaderListSizeException) {
            return new Reason.Malformed("The request's headers are longer than 64 KiB.");
        }
        return switch (error.error()) {
            case REFUSED_STREAM -> new Reason.Overload("The connection has " + MAX_STREAMS + " requests under way.");
            case ENHANCE_YOUR_CALM -> new Reason.Overload("The client sent too many HTTP/2 resets or empty frames.");
            default -> new Reason.Malformed("The client's bytes are not well-formed HTTP/2 (" + error.error() + ").");
        };
    }

    private final class DownstreamStream extends Http2Leg implements DownstreamLeg {
        DownstreamStream(Http2Stream stream) {
            super(Http2Downstream.this, stream);
        }

        @Override
        public void writeHead(InspectedResponse response) {
            Http2Headers fields =
                    new DefaultHttp2Headers(false).status(response.status().codeAsText());
            writeHeaders(
                    HeaderFields.toHttp2(response.headers(), fields), !response.isInterim() && response.length() == 0);
        }

        @Override
        void onHeaders(Http2Headers headers, boolean end) throws Http2Exception {
            onTrailers(headers, end);
        }

        @Override
        void deliver(InspectedExchange to, ByteBuf data) {
            to.requestData(data);
        }

        @Override
        void deliverEnd(InspectedExchange to, HttpHeaders trailers) {
            to.requestEnd(trailers);
        }

        @Override
        boolean otherSideHasRoom(InspectedExchange of) {
            return of.acceptsRequestData();
        }

        @Override
        void reportWritable(InspectedExchange to) {
            to.clientWritable();
        }

        @Override
        void reportGone(InspectedExchange to, long error) {
            to.clientGone();
        }
    }
}
