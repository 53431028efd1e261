package dev.postern.proxy.status;

import dev.postern.policy.Address;
import dev.postern.policy.Decider;
import dev.postern.policy.Flow;
import dev.postern.policy.HostNames;
import dev.postern.policy.Operation;
import dev.postern.policy.PathTokens;
import dev.postern.policy.Ports;
import dev.postern.policy.Protocol;
import dev.postern.policy.RequestPath;
import dev.postern.policy.explain.Explainer;
import dev.postern.policy.parse.Question;
import dev.postern.proxy.ask.AccessRequests;
import dev.postern.proxy.ask.Notices;
import dev.postern.proxy.log.Decision;
import dev.postern.proxy.log.DecisionJson;
import dev.postern.proxy.log.JsonBuffer;
import dev.postern.proxy.log.RecentDenials;
import io.netty.handler.codec.http.QueryStringDecoder;
import java.io.IOException;
import java.time.InstantSource;
import java.util.Base64;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** What port 18090 answers. */
public final class StatusRoutes {
    public record Reply(int status, String contentType, String body) {
        static Reply text(int status, String body) {
            return new Reply(status, "text/plain; charset=utf-8", body + "\n");
        }

        static Reply json(int status, String body) {
            return new Reply(status, "application/json", body + "\n");
        }
    }

    /** The files of a pod's trust directory, by name. It gives null for any other name. */
    public interface TrustFiles {
        byte @Nullable [] read(String name) throws IOException;
    }

    static final String TRUST = "/trust/";

    private final Supplier<Status> status;
    private final Metrics metrics;
    private final RecentDenials denials;
    private final List<String> searchDomains;
    private final boolean ownsProcess;
    private volatile TrustFiles trustFiles = _ -> null;
    private final Notices notices = new Notices(InstantSource.system());
    private final AccessRequests requests = new AccessRequests(this::decider, InstantSource.system());
    private final RequestRoutes requestRoutes = new RequestRoutes(requests);

    public StatusRoutes(
            Supplier<Status> status,
            Metrics metrics,
            RecentDenials denials,
            List<String> searchDomains,
            boolean ownsProcess) {
        this.ownsProcess = ownsProcess;
        this.status = status;
        this.metrics = metrics;
        this.denials = denials;
        this.searchDomains = searchDomains;
    }

    /** For the init container of a pod that shares no volume with its agent. */
    public void offer(TrustFiles files) {
        trustFiles = files;
    }

    public AccessRequests requests() {
        return requests;
    }

    public Notices notices() {
        return notices;
    }

    private Decider decider() {
        return status.get().decider();
    }

    /** The only POST is that of a request for access. */
    public Reply ask(byte[] body) {
        return requestRoutes.post(body);
    }

    public Reply get(String target, boolean fromInside) {
        QueryStringDecoder uri = new QueryStringDecoder(target);
        Reply insideOnly = Reply.text(403, "This is answered only inside the pod.");
        if (target.startsWith(TRUST)) {
            return fromInside ? trustFile(target.substring(TRUST.length())) : insideOnly;
        }
        if ((uri.rawPath() + "/").startsWith(RequestRoutes.PATH + "/")) {
            return fromInside ? requestRoutes.get(uri.rawPath()) : insideOnly;
        }
        return switch (uri.rawPath()) {
            case "/healthz" -> Reply.text(200, "ok");
            case "/readyz" ->
                status.get().ready()
                        ? Reply.text(200, "ok")
                        : Reply.text(503, "not enforcing, or the control API is not listening");
            case "/status" -> Reply.json(200, status.get().toJson(notices.latest()));
            case "/metrics" ->
                new Reply(
                        200,
                        "text/plain; version=0.0.4; charset=utf-8",
                        PrometheusText.render(status.get(), metrics, ownsProcess));
            case "/denials" -> fromInside ? Reply.json(200, denials.toJson()) : insideOnly;
            case "/notices" -> fromInside ? notices(uri) : insideOnly;
            case "/explain" -> fromInside ? explain(uri) : insideOnly;
            default -> Reply.text(404, "Try /healthz, /readyz, /status, /metrics, /denials or /requests.");
        };
    }

    private Reply trustFile(String name) {
        try {
            byte[] content = trustFiles.read(name);
            return content == null
                    ? Reply.text(404, "There is no such trust file.")
                    : Reply.text(200, Base64.getEncoder().encodeToString(content));
        } catch (IOException e) {
            return Reply.text(500, "The trust files cannot be made: " + e.getMessage());
        }
    }

    private Reply notices(QueryStringDecoder uri) {
        try {
            return Reply.json(
                    200, notices.toJson(Long.parseLong(Objects.requireNonNullElse(parameter(uri, "after"), "0"))));
        } catch (IllegalArgumentException malformed) {
            return Reply.text(400, "after is a time in milliseconds.");
        }
    }

    private Reply explain(QueryStringDecoder uri) {
        try {
            Flow flow = flow(uri);
            String method = parameter(uri, "method");
            String path = parameter(uri, "path");
            Operation operation = operation(uri);
            JsonBuffer json = new JsonBuffer()
                    .open('{')
                    .field("time", DecisionJson.time(System.currentTimeMillis()))
                    .field("event", method == null || path == null ? "connect" : "request");
            new Explainer(status.get().decider(), searchDomains)
                    .explain(new Question(flow, method, path, parameter(uri, "upgrade") != null, operation))
                    .forEach(json::field);
            json.field("address", flow.address() == null ? null : flow.address().toString())
                    .field("port", flow.protocol() == Protocol.OTHER ? Decision.NONE : flow.port())
                    .field("protocol", flow.protocol().label());
            if (method != null && path != null) {
                json.field("method", method)
                        .field("path", PathTokens.mask(RequestPath.withoutQuery(path)))
                        .field("operation", Objects.toString(operation, null));
            }
            return Reply.json(200, json.close('}').toString());
        } catch (IllegalArgumentException malformed) {
            return Reply.text(
                    400,
                    "Give host or address, and optionally port, protocol (tcp or udp), method, path, upgrade and operation.");
        }
    }

    private static @Nullable Operation operation(QueryStringDecoder uri) {
        String text = parameter(uri, "operation");
        List<Operation> named = Operation.fromText(text == null ? "" : text);
        if (text != null && named.size() != 1) {
            throw new IllegalArgumentException();
        }
        return text == null ? null : named.getFirst();
    }

    private static Flow flow(QueryStringDecoder uri) {
        String name = parameter(uri, "host");
        String host = name == null ? null : HostNames.normalize(name);
        String address = parameter(uri, "address");
        String port = parameter(uri, "port");
        String protocol = parameter(uri, "protocol");
        int number = port == null ? 443 : Integer.parseInt(port);
        if ((host == null && (name != null || address == null)) || !Ports.ALL.contains(number)) {
            throw new IllegalArgumentException();
        }
        return new Flow(
                host,
                address == null ? null : Address.parse(address),
                number,
                protocol == null ? Protocol.TCP : Protocol.valueOf(protocol.toUpperCase(Locale.ROOT)));
    }

    private static @Nullable String parameter(QueryStringDecoder uri, String name) {
        String value = uri.parameters().getOrDefault(name, List.of("")).getFirst();
        return value.isEmpty() ? null : value;
    }
}
