package dev.postern.proxy.intercept.rules;

import dev.postern.policy.Operation;
import dev.postern.policy.Request;
import dev.postern.policy.Verdict;
import dev.postern.proxy.intercept.content.ToolListEditor;
import dev.postern.proxy.intercept.filter.FilterContext;
import dev.postern.proxy.intercept.filter.FilterStep;
import dev.postern.proxy.intercept.filter.HeaderFields;
import dev.postern.proxy.intercept.filter.InspectedResponse;
import dev.postern.proxy.intercept.filter.RequestFailure;
import dev.postern.proxy.intercept.filter.RequestFilter;
import dev.postern.proxy.log.Decision;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.handler.codec.http.DefaultHttpHeaders;
import io.netty.handler.codec.http.HttpHeaderNames;
import io.netty.handler.codec.http.HttpHeaderValues;
import io.netty.handler.codec.http.HttpHeaders;
import io.netty.handler.codec.http.HttpResponseStatus;
import io.netty.util.AsciiString;
import org.jspecify.annotations.Nullable;

/** Hides from an MCP client the tools that it may not call, so that a model neither tries them nor reads their text. */
public final class ToolListFilter implements RequestFilter {
    private static final Operation LIST = new Operation(Operation.Kind.MCP_METHOD, "tools/list");
    private static final String COMPRESSED =
            "The MCP server compressed its answer unasked, so its tools could not be filtered.";

    private final PolicyFilter policy;
    private @Nullable FilterContext listing;
    private @Nullable ToolListEditor editor;
    private boolean withheld;

    /** {@code policy} must come earlier in the same chain. */
    public ToolListFilter(PolicyFilter policy) {
        this.policy = policy;
    }

    @Override
    public FilterStep onRequest(FilterContext context) {
        RequestDecision decision = policy.decision();
        // A GET resumes a stream, so it can carry the answer to an earlier tools/list.
        if (decision.format() == Request.Format.MCP
                && (context.request().method().equals("GET")
                        || decision.operations().contains(LIST))
                && !(context.permit().verdict() instanceof Verdict.WouldDeny)) {
            listing = context;
            context.request().headers().set(HttpHeaderNames.ACCEPT_ENCODING, HttpHeaderValues.IDENTITY);
        }
        return listing == null ? FilterStep.LEAVE : FilterStep.FORWARD;
    }

    @Override
    public InspectedResponse onResponse(InspectedResponse response) {
        FilterContext context = listing;
        if (context == null || response.length() == 0) {
            return response;
        }
        HttpHeaders headers = response.headers();
        if (!headers.getAll(HttpHeaderNames.CONTENT_ENCODING).stream().allMatch("identity"::equalsIgnoreCase)) {
            withheld = true;
            HttpHeaders own = new DefaultHttpHeaders().add(RequestFailure.HEADER, "origin-failed");
            return new InspectedResponse(HttpResponseStatus.BAD_GATEWAY, own, HeaderFields.UNKNOWN_LENGTH);
        }
        editor = new ToolListEditor(
                AsciiString.containsIgnoreCase(
                        headers.get(HttpHeaderNames.CONTENT_TYPE, ""), HttpHeaderValues.TEXT_EVENT_STREAM),
                tool -> policy.decision().denialOf(context, new Operation(Operation.Kind.MCP_TOOL, tool)) == null,
                context::reserveHeap);
        headers.remove(HttpHeaderNames.CONTENT_LENGTH);
        return new InspectedResponse(response.status(), headers, HeaderFields.UNKNOWN_LENGTH);
    }

    @Override
    public ByteBuf onResponseData(ByteBuf data) {
        if (withheld) {
            data.release();
            return Unpooled.EMPTY_BUFFER;
        }
        return editor == null ? data : editor.next(data);
    }

    @Override
    public ByteBuf onResponseEnd(HttpHeaders trailers) {
        return withheld ? HeaderFields.toBuffer(COMPRESSED + "\n") : Unpooled.EMPTY_BUFFER;
    }

    @Override
    public void describe(FilterContext context, Decision line) {
        if (withheld) {
            line.status(HttpResponseStatus.BAD_GATEWAY.code()).error(COMPRESSED);
        }
    }
}
