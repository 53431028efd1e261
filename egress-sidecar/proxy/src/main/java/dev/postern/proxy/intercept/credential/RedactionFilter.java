package dev.postern.proxy.intercept.credential;

import dev.postern.proxy.intercept.filter.FilterContext;
import dev.postern.proxy.intercept.filter.FilterStep;
import dev.postern.proxy.intercept.filter.HeaderFields;
import dev.postern.proxy.intercept.filter.InspectedResponse;
import dev.postern.proxy.intercept.filter.RequestFilter;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.handler.codec.http.HttpHeaderNames;
import io.netty.handler.codec.http.HttpHeaders;
import io.netty.util.AsciiString;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Takes the secrets that a request carried out of its response's head, body and trailers. */
public final class RedactionFilter implements RequestFilter {
    private static final List<AsciiString> OFFERS =
            List.of(AsciiString.cached("accept-encoding"), AsciiString.cached("grpc-accept-encoding"));

    private @Nullable SecretRedactor redactor;
    private @Nullable BodyRedactor body;
    private @Nullable String signature;

    /** The first call must come before this filter gets the request, since it leaves one that has no secret. */
    void hide(SecretRedactor secrets) {
        redactor = redactor == null ? secrets : redactor.and(secrets);
    }

    /** Its redactor serves this request alone, so it is not made before a response has come. */
    void hideSignature(String text) {
        signature = text;
    }

    /** A secret could not be found in a compressed answer. */
    @Override
    public FilterStep onRequest(FilterContext context) {
        if (redactor == null) {
            return FilterStep.LEAVE;
        }
        HttpHeaders headers = context.request().headers();
        headers.remove(HttpHeaderNames.SEC_WEBSOCKET_EXTENSIONS);
        for (AsciiString name : OFFERS) {
            if (headers.contains(name)) {
                headers.set(name, "identity");
            }
        }
        return FilterStep.FORWARD;
    }

    @Override
    public InspectedResponse onResponse(InspectedResponse response) {
        if (signature != null) {
            hide(SecretRedactor.ofPlain(signature));
            signature = null;
        }
        if (redactor == null) {
            return response;
        }
        if (response.length() != 0) {
            body = new BodyRedactor(
                    redactor, !response.switchesProtocols() && !HeaderFields.isGrpc(response.headers()));
        }
        return redactor.redact(response);
    }

    @Override
    public ByteBuf onResponseData(ByteBuf data) {
        return body == null ? data : body.next(data);
    }

    @Override
    public ByteBuf onResponseEnd(HttpHeaders trailers) {
        if (redactor != null) {
            redactor.redact(trailers);
        }
        return body == null ? Unpooled.EMPTY_BUFFER : body.last();
    }
}
