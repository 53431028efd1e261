package dev.postern.proxy.intercept.rules;

import dev.postern.policy.GitRequest;
import dev.postern.policy.Mode;
import dev.postern.policy.Operation;
import dev.postern.policy.Reason;
import dev.postern.policy.Request;
import dev.postern.policy.Verdict;
import dev.postern.proxy.intercept.content.ReadBody;
import dev.postern.proxy.intercept.content.UnreadableBody;
import dev.postern.proxy.intercept.filter.FilterContext;
import dev.postern.proxy.intercept.filter.FilterStep;
import dev.postern.proxy.intercept.filter.HeaderFields;
import dev.postern.proxy.intercept.filter.InspectedRequest;
import dev.postern.proxy.intercept.filter.RequestDenial;
import dev.postern.proxy.intercept.filter.RequestPermit;
import dev.postern.proxy.intercept.filter.RequestReading;
import io.netty.handler.codec.http.HttpHeaderNames;
import io.netty.handler.codec.http.HttpHeaderValues;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.Executor;
import org.jspecify.annotations.Nullable;

/** Decides one well-formed request: first by its head, and then, where a rule needs it, by what its body asks for. */
final class RequestDecision {
    private static final int FORBIDDEN = 403;
    private static final String PUSH_DISCOVERY = "/info/refs?service=git-receive-pack";
    private static final Set<String> USUALLY_BARE = Set.of("GET", "HEAD", "OPTIONS", "DELETE");

    final InspectedRequest request;
    private final List<RequestReading> readings;
    private final Executor parser;
    private boolean hasBody;
    private @Nullable ContentReader reader;

    RequestDecision(InspectedRequest request, Executor parser) throws RequestDenial {
        this.request = request;
        this.readings = RequestReading.of(request);
        this.parser = parser;
        this.hasBody = request.length() != 0;
    }

    /** With {@link FilterStep#FORWARD}, it has set the request's permit. */
    FilterStep advance(FilterContext context) throws RequestDenial {
        Request head = head(readings.getFirst());
        if (request.length() == HeaderFields.UNKNOWN_LENGTH
                && USUALLY_BARE.contains(request.method())
                && !context.heldBody().isReadable()) {
            // Some clients end a GET with an empty chunk or frame. Only its end tells it from one with a body.
            hasBody = !context.isBodyComplete();
            Request bare = new Request(head.method(), head.target(), false, false, null);
            if (hasBody
                    && ask(context, head).denial() != null
                    && ask(context, bare).denial() == null) {
                return FilterStep.MORE_BODY;
            }
            head = head(readings.getFirst());
        }
        if (reader == null) {
            Request.Format needed = formatOf(context, head);
            Request.Format format = needed == null && looksLikeMcp(context, head) ? Request.Format.MCP : needed;
            // What its head already rules out is not worth reading.
            if (format == null || readings.size() > 1 || ask(context, head) instanceof Verdict.Deny) {
                return forward(context, head, needed);
            }
            reader = new ContentReader(format, parser);
        }
        FilterStep step = reader.advance(context, request);
        // The policy may have changed while the body was read.
        return step instanceof FilterStep.Forward ? forward(context, head, formatOf(context, head)) : step;
    }

    private FilterStep forward(FilterContext context, Request head, Request.@Nullable Format needed)
            throws RequestDenial {
        checkAnnouncedPush(context, head);
        context.permit(permit(context, decide(context, head, needed)));
        return FilterStep.FORWARD;
    }

    /** Under the policy that is now in force. */
    RequestPermit decideAgain(FilterContext context) throws RequestDenial {
        return permit(context, decide(context, readings.getFirst()));
    }

    /** Every other reading must pass too, and with the same credential. */
    private RequestPermit permit(FilterContext context, Verdict.Pass asSent) throws RequestDenial {
        Verdict.Pass verdict = asSent;
        for (int i = 1; i < readings.size(); i++) {
            Verdict.Pass other = decide(context, readings.get(i));
            if (verdict instanceof Verdict.Allow && other instanceof Verdict.WouldDeny) {
                verdict = other;
            } else if (verdict instanceof Verdict.Allow
                    && !RequestPermit.credentialsOf(verdict).equals(RequestPermit.credentialsOf(other))) {
                throw new RequestDenial(FORBIDDEN, new Reason.Malformed(RequestReading.OTHER_CREDENTIAL));
            }
        }
        return new RequestPermit(readings, verdict);
    }

    /** Null unless its body was read. */
    Request.@Nullable Format format() {
        return reader == null ? null : reader.format;
    }

    List<Operation> operations() {
        ReadBody body = reader == null ? null : reader.body();
        return body == null ? List.of() : body.operations();
    }

    /** Why a POST to the same target would be denied if it asked for only this. Null if it would pass. */
    @Nullable
    Reason denialOf(FilterContext context, Operation operation) {
        Request.Content alone = Request.Content.of(Objects.requireNonNull(format()), List.of(operation));
        return ask(context, Request.of("POST", request.target()).with(alone)) instanceof Verdict.Deny(Reason reason)
                ? reason
                : null;
    }

    private Verdict.Pass decide(FilterContext context, RequestReading reading) throws RequestDenial {
        Request head = head(reading);
        return decide(context, head, formatOf(context, head));
    }

    private Verdict.Pass decide(FilterContext context, Request head, Request.@Nullable Format needed)
            throws RequestDenial {
        ReadBody body = reader == null ? null : reader.body();
        Request.Content content = content(needed, body);
        Verdict verdict = ask(context, body == null ? head : head.with(content));
        if (body == null && content != null && verdict instanceof Verdict.Pass) {
            verdict = ask(context, head.with(content));
        }
        if (verdict instanceof Verdict.Pass pass) {
            return pass;
        }
        Reason reason = ((Verdict.Deny) verdict).reason();
        if (body instanceof UnreadableBody unreadable && reason instanceof Reason.Malformed) {
            throw new RequestDenial(unreadable.status(), reason);
        }
        RequestDenial denial = new RequestDenial(FORBIDDEN, reason);
        throw body == null ? denial : denial.answeredWith(body.refusal(reason, each -> denialOf(context, each)));
    }

    /** A request that was not read in the format that the rules now need passes no body rule. */
    private Request.@Nullable Content content(Request.@Nullable Format needed, @Nullable ReadBody body) {
        if (needed == null) {
            return null;
        }
        if (body != null && needed == format()) {
            return new Request.Content(needed, body.operations(), body.problem());
        }
        return Request.Content.unreadable(
                needed,
                readings.size() > 1
                        ? "A request that overrides its method or path cannot be checked. Send it without the override."
                        : "The request began before the rule that must read it was in force. Send it again.");
    }

    /** An audit reads such a request, so that {@code postern learn} can write an mcp rule for any path. */
    private boolean looksLikeMcp(FilterContext context, Request head) {
        return context.decider().mode() == Mode.AUDIT
                && request.method().equals("POST")
                && request.headers().containsValue(HttpHeaderNames.ACCEPT, HttpHeaderValues.TEXT_EVENT_STREAM, true)
                && request.headers().containsValue(HttpHeaderNames.ACCEPT, HttpHeaderValues.APPLICATION_JSON, true)
                && ask(context, head) instanceof Verdict.WouldDeny;
    }

    /** Git shows the text of a 403 only on its first request, so a push that would be denied is denied there. */
    private void checkAnnouncedPush(FilterContext context, Request head) throws RequestDenial {
        String target = request.target();
        if (target.endsWith(PUSH_DISCOVERY)) {
            String repository = target.substring(0, target.length() - PUSH_DISCOVERY.length());
            RequestReading push = new RequestReading("POST", repository + "/" + GitRequest.RECEIVE_PACK);
            // A git rule's reason lists the allowed refs, so it says more than a denial of this request would.
            if (ask(context, Request.of(push.method(), push.target())) instanceof Verdict.Deny deny
                    && (deny.reason().code().equals("git-ref") || ask(context, head) instanceof Verdict.Pass)) {
                throw new RequestDenial(FORBIDDEN, deny.reason(), push);
            }
        }
    }

    private Request head(RequestReading reading) {
        return new Request(reading.method(), reading.target(), hasBody, request.webSocket(), null);
    }

    private static Request.@Nullable Format formatOf(FilterContext context, Request head) {
        return context.decider().formatOf(context.flow(), head);
    }

    private static Verdict ask(FilterContext context, Request request) {
        return context.decider().request(context.flow(), request);
    }
}
