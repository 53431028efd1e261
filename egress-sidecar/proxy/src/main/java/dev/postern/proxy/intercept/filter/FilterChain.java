package dev.postern.proxy.intercept.filter;

import dev.postern.policy.Reason;
import dev.postern.proxy.log.Decision;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.handler.codec.ByteToMessageDecoder;
import io.netty.handler.codec.http.HttpHeaders;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Runs one request and its response through their filters, and holds the body while the head cannot go on. */
public final class FilterChain {
    /** The most body that a filter may wait for, unless it states another limit. */
    public static final int MAX_HELD = 1 << 20;

    private final RequestFilter[] filters;
    private final FilterContext context;
    /** How many filters have not left. They are the first in the array. */
    private int count;
    /** How many filters have forwarded the head. The body and the trailers have passed these, and no others. */
    private int passed;

    private ByteBuf held = Unpooled.EMPTY_BUFFER;
    private @Nullable HttpHeaders trailers;

    public FilterChain(FilterContext context, RequestFilter... filters) {
        this.context = context;
        this.filters = filters;
        this.count = filters.length;
    }

    /** Takes the head as far as it can go. {@link FilterStep#FORWARD} means that it has passed all filters. */
    public FilterStep advance() throws RequestStop {
        while (passed < count) {
            RequestFilter filter = filters[passed];
            FilterStep step = filter.onRequest(context);
            if (step instanceof FilterStep.MoreBody && (trailers != null || held.readableBytes() > filter.maxHeld())) {
                throw new RequestDenial(
                        413, new Reason.Malformed("The request cannot be decided from the first MiB of its body."));
            }
            if (!(step instanceof FilterStep.Forward(boolean stays))) {
                return step;
            }
            if (!stays) {
                count--;
                System.arraycopy(filters, passed + 1, filters, passed, count - passed);
                continue;
            }
            passed++;
            if (held.isReadable()) {
                held = filter.onRequestData(takeHeld());
            }
            if (trailers != null) {
                hold(filter.onRequestEnd(context, trailers));
            }
        }
        return FilterStep.FORWARD;
    }

    /** The result joins {@link #held}. */
    public void requestData(ByteBuf data) throws RequestStop {
        hold(filterRequestData(0, data));
    }

    public void requestEnd(HttpHeaders fields) throws RequestStop {
        trailers = fields;
        for (int i = 0; i < passed; i++) {
            hold(filterRequestData(i + 1, filters[i].onRequestEnd(context, fields)));
        }
    }

    public ByteBuf held() {
        return held;
    }

    public ByteBuf takeHeld() {
        ByteBuf taken = held;
        held = Unpooled.EMPTY_BUFFER;
        return taken;
    }

    /** Null until the request has ended. */
    public @Nullable HttpHeaders trailers() {
        return trailers;
    }

    public void sent() {
        for (int i = 0; i < count; i++) {
            filters[i].onSent();
        }
    }

    public InspectedResponse response(InspectedResponse fromOrigin) {
        InspectedResponse response = fromOrigin;
        for (int i = count - 1; i >= 0; i--) {
            response = filters[i].onResponse(response);
        }
        // The request goes on, as the client's frames.
        trailers = response.switchesProtocols() ? null : trailers;
        return response;
    }

    public ByteBuf responseData(ByteBuf data) {
        return filterResponseData(count - 1, data);
    }

    /** Gives {@code client} what the filters had kept back. */
    public void responseEnd(HttpHeaders fields, Consumer<ByteBuf> client) {
        for (int i = count - 1; i >= 0; i--) {
            client.accept(filterResponseData(i - 1, filters[i].onResponseEnd(fields)));
        }
    }

    public void recheck() throws RequestStop {
        for (int i = 0; i < passed; i++) {
            filters[i].recheck(context);
        }
    }

    public Decision describe(Decision line) {
        for (int i = 0; i < count; i++) {
            filters[i].describe(context, line);
        }
        return line;
    }

    private ByteBuf filterRequestData(int first, ByteBuf piece) throws RequestStop {
        ByteBuf data = piece;
        for (int i = first; i < passed && data.isReadable(); i++) {
            data = filters[i].onRequestData(data);
        }
        return data;
    }

    private ByteBuf filterResponseData(int first, ByteBuf piece) {
        ByteBuf data = piece;
        for (int i = first; i >= 0 && data.isReadable(); i--) {
            data = filters[i].onResponseData(data);
        }
        return data;
    }

    private void hold(ByteBuf data) {
        if (data.isReadable()) {
            held = ByteToMessageDecoder.MERGE_CUMULATOR.cumulate(data.alloc(), held, data);
        } else {
            data.release();
        }
    }
}
