package dev.postern.proxy.intercept.credential;

import dev.postern.proxy.intercept.filter.FilterContext;
import dev.postern.proxy.intercept.filter.FilterStep;
import dev.postern.proxy.intercept.filter.InspectedRequest;
import dev.postern.proxy.intercept.filter.RequestFilter;
import io.netty.handler.codec.http.HttpHeaderNames;

/** Holds a small body that an earlier filter rewrites, to give it a length again. Some origins refuse chunked requests. */
public final class LengthFilter implements RequestFilter {
    private static final int MAX_MEASURED = 256 * 1024;

    @Override
    public FilterStep onRequest(FilterContext context) {
        InspectedRequest request = context.request();
        int held = context.heldBody().readableBytes();
        if (request.length() == context.declaredLength() || Math.max(context.declaredLength(), held) > MAX_MEASURED) {
            return FilterStep.LEAVE;
        }
        if (!context.isBodyComplete()) {
            return FilterStep.MORE_BODY;
        }
        request.headers().setInt(HttpHeaderNames.CONTENT_LENGTH, held);
        context.replace(request.withLength(held));
        return FilterStep.LEAVE;
    }
}
