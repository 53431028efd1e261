package dev.postern.proxy.intercept.filter;

import dev.postern.proxy.log.Decision;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.handler.codec.http.HttpHeaders;

/**
 * One step that an inspected request passes. An instance serves one request, and is called only on the event loop, which
 * it must not block. The request passes the filters in order, and the response in reverse order.
 *
 * <p>A filter stops a request by throwing. A method that gets a buffer owns it, also if it throws, and gives up the
 * one that it returns, which may be empty.
 */
public interface RequestFilter {
    /** No later filter and no origin sees the request until this forwards it. */
    default FilterStep onRequest(FilterContext context) throws RequestStop {
        return FilterStep.FORWARD;
    }

    /** The most body that it may wait for. */
    default int maxHeld() {
        return FilterChain.MAX_HELD;
    }

    /** Called only after this filter has forwarded the head, and then also for the body that was held. */
    default ByteBuf onRequestData(ByteBuf data) throws RequestStop {
        return data;
    }

    /** May change the trailers, and returns the bytes that it has kept back. */
    default ByteBuf onRequestEnd(FilterContext context, HttpHeaders trailers) throws RequestStop {
        return Unpooled.EMPTY_BUFFER;
    }

    /** The head has gone to an origin. That happens again if the request is retried. */
    default void onSent() {}

    /** Called for interim responses too. */
    default InspectedResponse onResponse(InspectedResponse response) {
        return response;
    }

    default ByteBuf onResponseData(ByteBuf data) {
        return data;
    }

    /** May change the trailers, and returns the bytes that it has kept back. */
    default ByteBuf onResponseEnd(HttpHeaders trailers) {
        return Unpooled.EMPTY_BUFFER;
    }

    /** The policy or the vault may have changed since this filter forwarded the request, which is still under way. */
    default void recheck(FilterContext context) throws RequestStop {}

    /** Adds what it knows to the request's log line. */
    default void describe(FilterContext context, Decision line) {}
}
