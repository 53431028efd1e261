package dev.postern.proxy.intercept.credential;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import dev.postern.policy.Reason;
import dev.postern.policy.RequestPath;
import dev.postern.policy.Verdict;
import dev.postern.proxy.intercept.RequestEditor.Place;
import dev.postern.proxy.intercept.RequestEditor.Substitution;
import dev.postern.proxy.intercept.filter.FilterContext;
import dev.postern.proxy.intercept.filter.FilterStep;
import dev.postern.proxy.intercept.filter.HeaderFields;
import dev.postern.proxy.intercept.filter.InspectedRequest;
import dev.postern.proxy.intercept.filter.InspectedResponse;
import dev.postern.proxy.intercept.filter.RequestDenial;
import dev.postern.proxy.intercept.filter.RequestFailure;
import dev.postern.proxy.intercept.filter.RequestFilter;
import dev.postern.proxy.intercept.filter.RequestReading;
import dev.postern.proxy.intercept.filter.RequestStop;
import dev.postern.proxy.log.Decision;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.handler.codec.http.HttpHeaderNames;
import io.netty.handler.codec.http.HttpHeaderValidationUtil;
import io.netty.handler.codec.http.HttpHeaders;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/** Puts one provider's secrets into a request, and says in the log that it did, or why it did not. */
public final class CredentialFilter<S> implements RequestFilter {
    private static final String ESCAPED_SLASH =
            "The path has an escaped slash (%2F), which does not match a slash in the credential's paths. Send a plain slash, or add the escaped path.";
    private static final String NO_PLACEHOLDER =
            "The request has none of its vault binding's placeholders where they are replaced. A compressed, multipart or gRPC body is not searched.";

    private final CredentialProvider<S> provider;
    private final RedactionFilter redaction;
    private @Nullable S selected;
    private @Nullable CompletableFuture<SecretEdits> fetched;
    private @Nullable SecretEdits edits;
    private @Nullable PlaceholderReplacer body;
    private @Nullable String omitted;
    private boolean inHead;
    private boolean sent;

    /** {@code redaction} must come later in the same chain. */
    public CredentialFilter(CredentialProvider<S> provider, RedactionFilter redaction) {
        this.provider = provider;
        this.redaction = redaction;
    }

    @Override
    public FilterStep onRequest(FilterContext context) throws RequestFailure {
        // It selects again after a wait, since the policy may have changed meanwhile.
        S before = selected;
        selected = select(context);
        if (selected == null) {
            omitted = whyOmitted(context);
            return omitted == null ? FilterStep.LEAVE : FilterStep.FORWARD;
        }
        if (fetched == null || !selected.equals(before)) {
            fetched = provider.fetch(selected, context);
        }
        if (!fetched.isDone()) {
            return new FilterStep.WaitFor(fetched);
        }
        if (fetched.isCompletedExceptionally()) {
            throw !fetched.isCancelled() && fetched.exceptionNow() instanceof RequestFailure failure
                    ? failure
                    : RequestFailure.ofCredential("The request was not sent: its credential could not be fetched.");
        }
        edits = fetched.resultNow();
        apply(edits, context);
        return FilterStep.FORWARD;
    }

    @Override
    public ByteBuf onRequestData(ByteBuf data) throws RequestFailure {
        if (body == null) {
            return data;
        }
        String piece = data.toString(ISO_8859_1);
        data.release();
        return HeaderFields.toBuffer(body.next(piece));
    }

    @Override
    public ByteBuf onRequestEnd(FilterContext context, HttpHeaders trailers) throws RequestFailure {
        if (edits != null && !trailers.isEmpty()) {
            // Some servers merge trailers into the headers.
            edits.headers().keySet().forEach(trailers::remove);
        }
        return body == null ? Unpooled.EMPTY_BUFFER : HeaderFields.toBuffer(body.last(""));
    }

    @Override
    public void onSent() {
        sent = true;
    }

    @Override
    public InspectedResponse onResponse(InspectedResponse response) {
        if (edits != null && response.status().code() == 401) {
            edits.onUnauthorized().run();
        }
        return response;
    }

    /** The keys with which {@link AwsSigningFilter} is to sign the request, if there are any. */
    @Nullable
    AwsKeys awsKeys() {
        return edits == null ? null : edits.aws();
    }

    /** A secret that has changed is sent no more. One that is gone also ends the uploads and streams that it opened. */
    @Override
    public void recheck(FilterContext context) throws RequestStop {
        if (selected != null) {
            S now = select(context);
            boolean yetToSend = !context.isSent() || (body != null && !context.isBodyComplete());
            // A WebSocket's handshake is complete as a request, but frames will follow it.
            boolean staysOpen = !context.isBodyComplete() || context.request().webSocket();
            if (yetToSend ? !selected.equals(now) : now == null && staysOpen) {
                throw new RequestDenial(403, new Reason.Outdated());
            }
        }
    }

    @Override
    public void describe(FilterContext context, Decision line) {
        if (!sent) {
            return;
        }
        if (edits != null && (inHead || (body != null && body.hasReplaced()))) {
            line.credential(line.credential() == null ? edits.label() : line.credential() + ", " + edits.label());
        } else if (edits != null && !edits.substitutions().isEmpty() && context.isBodyComplete()) {
            line.credentialOmitted(NO_PLACEHOLDER);
        } else if (omitted != null) {
            line.credentialOmitted(omitted);
        }
    }

    private @Nullable S select(FilterContext context) throws RequestFailure {
        if (whyBarred(context) != null) {
            return null;
        }
        List<RequestReading> readings = context.permit().readings();
        S selection = provider.select(context, readings.getFirst());
        for (int i = 1; i < readings.size(); i++) {
            if (!Objects.equals(selection, provider.select(context, readings.get(i)))) {
                throw RequestFailure.ofRefusal(403, RequestReading.OTHER_CREDENTIAL);
            }
        }
        return selection;
    }

    /** Null if the request may carry secrets. */
    private @Nullable String whyBarred(FilterContext context) {
        List<RequestReading> readings = context.permit().readings();
        for (int i = 0; i < readings.size(); i++) {
            if (readings.get(i).isEchoed()) {
                return "The origin would echo a TRACE request, so it carries no credential.";
            }
        }
        if (!(context.permit().verdict() instanceof Verdict.Allow)) {
            return "The request passes only because of audit mode, so it carries no credential.";
        }
        return context.tls() || !provider.needsTls() ? null : "A policy's credential is sent only over TLS. Use https.";
    }

    /** Null if no secret was meant for the request. */
    private @Nullable String whyOmitted(FilterContext context) {
        String barred = whyBarred(context);
        RequestReading asSent = context.permit().readings().getFirst();
        String path = RequestPath.withoutQuery(asSent.target());
        String unescaped = path.replace("%2f", "/").replace("%2F", "/");
        try {
            if (barred != null) {
                return provider.wasMeantFor(context) ? barred : null;
            }
            boolean missed = !unescaped.equals(path)
                    && provider.select(context, new RequestReading(asSent.method(), unescaped)) != null;
            return missed ? ESCAPED_SLASH : null;
        } catch (RequestFailure _) {
            // The provider would have refused that request, so it has no secret for it.
            return null;
        }
    }

    private void apply(SecretEdits secrets, FilterContext context) throws RequestFailure {
        HttpHeaders headers = context.request().headers();
        if (!secrets.substitutions().isEmpty()) {
            substitute(secrets.substitutions(), context);
        }
        for (Map.Entry<String, String> header : secrets.headers().entrySet()) {
            String name = header.getKey();
            if (name.isEmpty()
                    || HttpHeaderValidationUtil.validateToken(name) != -1
                    || HeaderFields.isStructural(name)) {
                throw RequestFailure.ofCredential(
                        "The request was not sent: its credential names a header that cannot be set.");
            }
            headers.set(name, checked(header.getValue()));
            inHead = true;
        }
        InspectedRequest request = context.request();
        if (!secrets.query().isEmpty() && request.target().startsWith("/")) {
            context.replace(request.withTarget(QueryString.with(request.target(), secrets.query())));
            inHead = true;
        }
        inHead |= secrets.aws() != null;
        redaction.hide(secrets.redactor());
    }

    private void substitute(List<Substitution> substitutions, FilterContext context) throws RequestFailure {
        InspectedRequest request = context.request();
        body = PlaceholderReplacer.forBody(request, substitutions);
        String path = RequestPath.withoutQuery(request.target());
        String target = new PlaceholderReplacer(substitutions, Place.PATH, HeaderFields::percentEncoded).last(path)
                + new PlaceholderReplacer(substitutions, Place.QUERY, HeaderFields::percentEncoded)
                        .last(request.target().substring(path.length()));
        PlaceholderReplacer inHeaders = new PlaceholderReplacer(substitutions, Place.HEADER, UnaryOperator.identity());
        int growth = 0;
        for (var all = request.headers().iteratorCharSequence(); !inHeaders.isEmpty() && all.hasNext(); ) {
            Map.Entry<CharSequence, CharSequence> header = all.next();
            if (!HeaderFields.isStructural(header.getKey())) {
                String value = checked(inHeaders.last(header.getValue().toString()));
                growth += value.length() - header.getValue().length();
                PlaceholderReplacer.checkGrowth(growth);
                header.setValue(value);
            }
        }
        inHead = inHeaders.hasReplaced() || !target.equals(request.target());
        if (body != null) {
            request.headers().remove(HttpHeaderNames.CONTENT_LENGTH);
        }
        context.replace(
                request.withTarget(target).withLength(body == null ? request.length() : HeaderFields.UNKNOWN_LENGTH));
    }

    private static String checked(String value) throws RequestFailure {
        String trimmed = value.trim();
        if (HttpHeaderValidationUtil.validateValidHeaderValue(trimmed) != -1) {
            throw RequestFailure.ofCredential("The request was not sent: its credential holds a line break or another"
                    + " control character, which a header cannot carry.");
        }
        return trimmed;
    }
}
