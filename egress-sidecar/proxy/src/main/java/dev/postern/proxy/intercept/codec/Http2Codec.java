package dev.postern.proxy.intercept.codec;

import dev.postern.proxy.intercept.budget.InspectionBudget;
import dev.postern.proxy.intercept.budget.InspectionBudget.SandboxShare.Reservation;
import dev.postern.proxy.intercept.budget.WindowBudget;
import dev.postern.proxy.intercept.filter.HeaderFields;
import io.netty.buffer.ByteBuf;
import io.netty.channel.ChannelHandlerContext;
import io.netty.handler.codec.http2.AbstractHttp2ConnectionHandlerBuilder;
import io.netty.handler.codec.http2.Http2CodecUtil;
import io.netty.handler.codec.http2.Http2Connection;
import io.netty.handler.codec.http2.Http2ConnectionDecoder;
import io.netty.handler.codec.http2.Http2ConnectionEncoder;
import io.netty.handler.codec.http2.Http2ConnectionHandler;
import io.netty.handler.codec.http2.Http2Error;
import io.netty.handler.codec.http2.Http2EventAdapter;
import io.netty.handler.codec.http2.Http2Exception;
import io.netty.handler.codec.http2.Http2Headers;
import io.netty.handler.codec.http2.Http2Settings;
import io.netty.handler.codec.http2.Http2Stream;
import io.netty.util.concurrent.Future;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** What both ends of HTTP/2 share: it hands each stream's frames to that stream's {@link Http2Leg}. */
abstract class Http2Codec extends Http2ConnectionHandler implements InspectedConnection.BufferingHandler {
    static final int MAX_STREAMS = 128;

    /** Netty's codec with no streams and an empty header table. */
    private static final int CODEC_HEAP = 5 * 1024;
    /** The peer's table has 4 KiB, in entries as small as 33 bytes. */
    private static final int FULL_TABLE_HEAP = 4096 / 33 * HeaderFields.FIELD_HEAP;
    /** Acknowledgements and resets that the peer has not read. Every stream may need one. */
    private static final int MAX_QUEUED_CONTROL_FRAMES = MAX_STREAMS + 32;

    private static final int MAX_RESETS = 1000;
    private static final int RESET_WINDOW_SECONDS = 10;
    /** The streams' windows bound memory. This one is wide, so that a stalled stream never holds up the others. */
    private static final int CONNECTION_WINDOW = 1 << 30;

    /** What Netty's builder makes for a codec. */
    record Parts(Http2ConnectionDecoder decoder, Http2ConnectionEncoder encoder, Http2Settings settings) {}

    final InspectedConnection owner;

    @SuppressWarnings("NullAway.Init")
    ChannelHandlerContext ctx;

    @SuppressWarnings("NullAway.Init")
    private DeferredFlush flusher;

    private final Http2Connection.PropertyKey legKey = connection().newKey();
    private @Nullable Future<?> prefaceDeadline;
    /** At most this much is held of headers that are still to be continued. */
    private int undelivered;

    private final Reservation heap;
    private int tableHeap;
    private int resets;
    private long resetsSince = System.nanoTime();

    Http2Codec(InspectedConnection owner, Parts parts) {
        super(parts.decoder(), parts.encoder(), parts.settings());
        this.owner = owner;
        this.heap = owner.reservation();
        FrameListener listener = new FrameListener();
        decoder().frameListener(listener);
        connection().addListener(listener);
    }

    static <T extends Http2Codec> T build(boolean server, Function<Parts, T> factory) {
        return new CodecBuilder<>(server, factory).build();
    }

    /** The peer's first settings have come. */
    void onPreface() {}

    /** The peer has sent none in time, and the connection is about to close. */
    abstract void onPrefaceTimeout();

    /** Headers on a stream without a leg. */
    void onNewStream(Http2Stream stream, Http2Headers headers, boolean end) throws Http2Exception {}

    void onStreamsChanged() {}

    @Override
    public void handlerAdded(ChannelHandlerContext context) throws Exception {
        ctx = context;
        flusher = new DeferredFlush(context.channel());
        Runnable expire = () -> {
            onPrefaceTimeout();
            context.close();
        };
        Future<?> timer = context.executor().schedule(expire, owner.deadline().toMillis(), TimeUnit.MILLISECONDS);
        prefaceDeadline = timer;
        context.channel().closeFuture().addListener(_ -> timer.cancel(false));
        super.handlerAdded(context);
        flushSoon();
        heap.resize(CODEC_HEAP);
    }

    @Override
    public void channelInactive(ChannelHandlerContext context) throws Exception {
        super.channelInactive(context);
        heap.release();
    }

    @Override
    public void exceptionCaught(ChannelHandlerContext context, Throwable cause) throws Exception {
        if (Http2CodecUtil.getEmbeddedHttp2Exception(cause) == null) {
            InspectedConnection.reportIfOurs(cause);
            context.close();
        } else {
            super.exceptionCaught(context, cause);
        }
    }

    @Override
    protected void onConnectionError(
            ChannelHandlerContext context, boolean outbound, Throwable cause, @Nullable Http2Exception error) {
        if (error == null) {
            InspectedConnection.reportIfOurs(cause);
        }
        super.onConnectionError(context, outbound, cause, error);
    }

    @Override
    public final void channelRead(ChannelHandlerContext context, Object bytes) throws Exception {
        int length = ((ByteBuf) bytes).readableBytes();
        undelivered = Math.min(undelivered + length, 2 * HeaderFields.MAX_BYTES);
        owner.took(length);
        super.channelRead(context, bytes);
    }

    @Override
    public final long heldBytes() {
        // Control frames are tiny, so any that are unsent may be as many as the limit allows.
        long controlFrames = Math.min(InspectionBudget.unsent(ctx.channel()), MAX_QUEUED_CONTROL_FRAMES);
        return undelivered
                + controlFrames * InspectionBudget.WRITE_WEIGHT / 2
                + internalBuffer().capacity()
                + legs().stream().mapToLong(Http2Leg::heldBytes).sum();
    }

    final List<Http2Leg> legs() {
        List<Http2Leg> legs = new ArrayList<>();
        try {
            connection().forEachActiveStream(stream -> {
                Http2Leg leg = legOf(stream);
                return leg == null || legs.add(leg);
            });
        } catch (Http2Exception e) {
            throw new IllegalStateException("The visitor throws nothing.", e);
        }
        return legs;
    }

    final void flushSoon() {
        flusher.flushSoon();
    }

    final void bind(Http2Stream stream, Http2Leg leg) {
        stream.setProperty(legKey, leg);
    }

    final @Nullable Http2Leg legOf(@Nullable Http2Stream stream) {
        return stream == null ? null : stream.getProperty(legKey);
    }

    @Override
    protected void onStreamError(
            ChannelHandlerContext context, boolean outbound, Throwable cause, Http2Exception.StreamException error) {
        // The headers of a broken stream enter the table too.
        reserveTable(HeaderFields.MAX_BYTES);
        super.onStreamError(context, outbound, cause, error);
    }

    /** Netty does not tell what the table holds, so each field that was read counts until it could be full. */
    private void reserveTable(int fields) {
        tableHeap = Math.min(FULL_TABLE_HEAP, tableHeap + fields * HeaderFields.FIELD_HEAP);
        heap.resize(CODEC_HEAP + tableHeap);
    }

    private void countEarlyReset() throws Http2Exception {
        long now = System.nanoTime();
        if (now - resetsSince > TimeUnit.SECONDS.toNanos(RESET_WINDOW_SECONDS)) {
            resetsSince = now;
            resets = 0;
        }
        if (++resets > MAX_RESETS) {
            throw Http2Exception.connectionError(Http2Error.ENHANCE_YOUR_CALM, "too many resets");
        }
    }

    private final class FrameListener extends Http2EventAdapter {
        @Override
        public void onSettingsRead(ChannelHandlerContext context, Http2Settings settings) throws Http2Exception {
            if (prefaceDeadline != null) {
                prefaceDeadline.cancel(false);
                prefaceDeadline = null;
                decoder().flowController().incrementWindowSize(connection().connectionStream(), CONNECTION_WINDOW);
                onPreface();
            }
        }

        @Override
        public void onHeadersRead(
                ChannelHandlerContext context,
                int id,
                Http2Headers headers,
                int dependency,
                short weight,
                boolean exclusive,
                int padding,
                boolean end)
                throws Http2Exception {
            onHeadersRead(context, id, headers, padding, end);
        }

        @Override
        public void onHeadersRead(ChannelHandlerContext context, int id, Http2Headers headers, int padding, boolean end)
                throws Http2Exception {
            undelivered = 0;
            reserveTable(headers.size());
            Http2Stream stream = connection().stream(id);
            Http2Leg leg = legOf(stream);
            if (leg == null) {
                onNewStream(stream, headers, end);
            } else {
                leg.onHeaders(headers, end);
            }
        }

        @Override
        public int onDataRead(ChannelHandlerContext context, int id, ByteBuf data, int padding, boolean end)
                throws Http2Exception {
            undelivered = 0;
            Http2Leg leg = legOf(connection().stream(id));
            return padding + (leg == null ? data.readableBytes() : leg.onData(data, end));
        }

        @Override
        public void onRstStreamRead(ChannelHandlerContext context, int id, long error) throws Http2Exception {
            Http2Stream stream = connection().stream(id);
            // Some versions of curl reset each stream as soon as they have its body, which is no flood.
            if (!stream.isHeadersSent()) {
                countEarlyReset();
            }
            Http2Leg leg = legOf(stream);
            if (leg != null) {
                leg.onReset(error);
            }
        }

        @Override
        public void onGoAwayReceived(int lastId, long error, ByteBuf debug) {
            onStreamsChanged();
        }

        @Override
        public void onStreamClosed(Http2Stream stream) {
            Http2Leg leg = legOf(stream);
            if (leg != null) {
                leg.onClosed();
            }
            onStreamsChanged();
        }
    }

    private static final class CodecBuilder<T extends Http2Codec>
            extends AbstractHttp2ConnectionHandlerBuilder<T, CodecBuilder<T>> {
        private final Function<Parts, T> factory;

        CodecBuilder(boolean server, Function<Parts, T> factory) {
            this.factory = factory;
            Http2Settings settings = new Http2Settings()
                    .maxHeaderListSize(HeaderFields.MAX_BYTES)
                    .initialWindowSize(WindowBudget.INITIAL_WINDOW);
            server(server);
            gracefulShutdownTimeoutMillis(0);
            encoderEnforceMaxQueuedControlFrames(MAX_QUEUED_CONTROL_FRAMES);
            // Nothing enters the compression table. The peer chooses its size, and could probe it for secrets.
            headerSensitivityDetector((_, _) -> true);
            if (server) {
                initialSettings(settings.maxConcurrentStreams(MAX_STREAMS));
                // The frame listener counts them in Netty's place.
                decoderEnforceMaxRstFramesPerWindow(0, 0);
                encoderEnforceMaxRstFramesPerWindow(MAX_RESETS, RESET_WINDOW_SECONDS);
            } else {
                initialSettings(settings.pushEnabled(false));
            }
        }

        @Override
        protected T build() {
            return super.build();
        }

        @Override
        protected T build(Http2ConnectionDecoder decoder, Http2ConnectionEncoder encoder, Http2Settings settings) {
            return factory.apply(new Parts(decoder, encoder, settings));
        }
    }
}
