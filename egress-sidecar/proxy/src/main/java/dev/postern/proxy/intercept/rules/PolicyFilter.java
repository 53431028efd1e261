package dev.postern.proxy.intercept.rules;

import static io.netty.handler.codec.http.HttpHeaderNames.CONNECTION;
import static io.netty.handler.codec.http.HttpHeaderNames.HOST;
import static io.netty.handler.codec.http.HttpHeaderNames.UPGRADE;

import dev.postern.policy.Flow;
import dev.postern.policy.HostNames;
import dev.postern.policy.Reason;
import dev.postern.policy.Verdict;
import dev.postern.proxy.intercept.content.BodyFormats;
import dev.postern.proxy.intercept.filter.FilterContext;
import dev.postern.proxy.intercept.filter.FilterStep;
import dev.postern.proxy.intercept.filter.HeaderFields;
import dev.postern.proxy.intercept.filter.InspectedRequest;
import dev.postern.proxy.intercept.filter.RequestDenial;
import dev.postern.proxy.intercept.filter.RequestFilter;
import dev.postern.proxy.intercept.filter.RequestReading;
import dev.postern.proxy.log.Decision;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.handler.codec.http.HttpHeaderValidationUtil;
import io.netty.handler.codec.http.HttpHeaders;
import java.util.Iterator;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import java.util.concurrent.Executor;
import java.util.regex.MatchResult;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Decides a request, after refusing one that the origin could read in another way. It passes it on in origin form,
 * without hop-by-hop headers.
 */
public final class PolicyFilter implements RequestFilter {
    private static final int FORBIDDEN = 403;
    private static final int MISDIRECTED = 421;
    private static final Pattern AUTHORITY = Pattern.compile("([\\w.-]+|\\[[\\p{XDigit}:.]+])(?::(\\d{1,5}))?");

    private final Executor parser;
    private @Nullable RequestDecision decision;

    /** {@code parser} runs what is too slow for the event loop. */
    public PolicyFilter(Executor parser) {
        this.parser = parser;
    }

    @Override
    public FilterStep onRequest(FilterContext context) throws RequestDenial {
        if (decision == null) {
            decision = new RequestDecision(admit(context), parser);
        }
        FilterStep step = decision.advance(context);
        if (step instanceof FilterStep.Forward) {
            context.replace(decision.request);
        }
        return step;
    }

    @Override
    public int maxHeld() {
        return BodyFormats.FETCH_LIMIT;
    }

    private static InspectedRequest admit(FilterContext context) throws RequestDenial {
        InspectedRequest request = context.request();
        String method = request.method();
        if (method.isEmpty() || HttpHeaderValidationUtil.validateToken(method) != -1) {
            throw RequestDenial.malformed("The request's method is not a token.");
        }
        if (method.equalsIgnoreCase("CONNECT")) {
            throw forbidden("CONNECT would open a tunnel that cannot be inspected. Connect to the host itself.");
        }
        checkHost(context, request.headers());
        checkTarget(context, request);
        String target = request.originForm();
        boolean webSocket = isWebSocket(context, request);
        HeaderFields.removeHopByHop(request.headers());
        return new InspectedRequest(method, target, request.headers(), request.length(), webSocket);
    }

    /** Some servers merge trailers into the headers, which have been decided. */
    @Override
    public ByteBuf onRequestEnd(FilterContext context, HttpHeaders trailers) {
        for (String name : trailers.isEmpty() ? List.<String>of() : List.copyOf(trailers.names())) {
            if (decision().format() != null
                    || HeaderFields.isStructural(name)
                    || RequestReading.isOverride(name)
                    || context.request().headers().contains(name)) {
                trailers.remove(name);
            }
        }
        return Unpooled.EMPTY_BUFFER;
    }

    @Override
    public void recheck(FilterContext context) throws RequestDenial {
        context.permit(decision().decideAgain(context));
    }

    @Override
    public void describe(FilterContext context, Decision line) {
        if (decision != null) {
            line.operations(decision.operations());
        }
    }

    RequestDecision decision() {
        return Objects.requireNonNull(decision);
    }

    private static void checkHost(FilterContext context, HttpHeaders headers) throws RequestDenial {
        Iterator<? extends CharSequence> hosts = headers.valueCharSequenceIterator(HOST);
        String host = hosts.hasNext() ? hosts.next().toString() : null;
        if (host == null || hosts.hasNext()) {
            throw RequestDenial.malformed("The request must name exactly one Host.");
        }
        if (!host.equals(context.flow().host())) {
            checkAuthority(context, host);
        }
    }

    private static void checkAuthority(FilterContext context, String authority) throws RequestDenial {
        Matcher parts = AUTHORITY.matcher(authority);
        Flow connection = context.flow();
        int port = !parts.matches() ? 0 : parts.group(2) == null ? connection.port() : Integer.parseInt(parts.group(2));
        if (port < 1 || port > 65535 || authority.length() > 260) {
            throw RequestDenial.malformed("The request's host is not a name with an optional port.");
        }
        String name = HostNames.normalize(parts.group(1));
        if (name != null && name.equals(connection.host()) && port == connection.port()) {
            return;
        }
        // On 421 a client tries again over a connection of its own, which helps only where that one would pass.
        boolean allowed = name != null && context.decider().connect(Flow.tcp(name, null, port)) instanceof Verdict.Pass;
        throw new RequestDenial(
                allowed ? MISDIRECTED : FORBIDDEN,
                new Reason.HostMismatch(connection.destination(), parts.group(1) + ":" + port));
    }

    private static void checkTarget(FilterContext context, InspectedRequest request) throws RequestDenial {
        String target = request.target();
        for (int i = 0; i < target.length(); i++) {
            if (target.charAt(i) <= ' ' || target.charAt(i) == 0x7f) {
                throw RequestDenial.malformed("The request's target holds a space or a control character.");
            }
        }
        if (target.startsWith("/") || (target.equals("*") && request.method().equals("OPTIONS"))) {
            return;
        }
        MatchResult absolute = request.absoluteTarget();
        if (absolute == null || !absolute.group(1).equalsIgnoreCase(context.tls() ? "https" : "http")) {
            throw RequestDenial.malformed(
                    "The request's target is neither a path nor a URI of this connection's scheme.");
        }
        checkAuthority(context, absolute.group(2));
    }

    private static boolean isWebSocket(FilterContext context, InspectedRequest request) throws RequestDenial {
        HttpHeaders headers = request.headers();
        if (!headers.contains(UPGRADE)) {
            return false;
        }
        String protocol = String.join(",", headers.getAll(UPGRADE)).toLowerCase(Locale.ROOT);
        // Java's and Apache's clients make these offers with any plain request, and go on when they are declined.
        if (!context.tls() && (protocol.equals("h2c") || protocol.startsWith("tls/"))) {
            return false;
        }
        if (!protocol.equals("websocket")) {
            throw forbidden("An inspected connection can be upgraded only to WebSocket.");
        }
        if (!request.method().equals("GET")
                || request.length() != 0
                || !headers.containsValue(CONNECTION, UPGRADE, true)) {
            throw RequestDenial.malformed(
                    "An upgrade to WebSocket must be a GET with Connection: Upgrade and no body.");
        }
        return true;
    }

    private static RequestDenial forbidden(String problem) {
        return new RequestDenial(FORBIDDEN, new Reason.Malformed(problem));
    }
}
