package dev.postern.proxy.log;

import dev.postern.policy.Address;
import dev.postern.policy.Flow;
import dev.postern.policy.Operation;
import dev.postern.policy.PathTokens;
import dev.postern.policy.Protocol;
import dev.postern.policy.Reason;
import dev.postern.policy.RequestPath;
import dev.postern.policy.Verdict;
import dev.postern.policy.explain.SmallestRule;
import java.util.List;
import java.util.Locale;
import org.jspecify.annotations.Nullable;

/** One line of the decision log. Its creator fills it in as the flow goes on, and must not change it once it is logged. */
public final class Decision {
    public enum Event {
        DNS,
        CONNECT,
        REQUEST;

        private final String label = name().toLowerCase(Locale.ROOT);

        public String label() {
            return label;
        }
    }

    /** Stands for a number that does not apply. */
    public static final int NONE = -1;

    private final Event event;
    private final Flow flow;
    private final Verdict verdict;
    private @Nullable String method;
    private @Nullable String path;
    private @Nullable String operation;
    private @Nullable String queryType;
    private List<Address> answers = List.of();
    private boolean searchExpansion;
    private boolean probe;
    private boolean closing;
    private int status = NONE;
    private long bytesOut = NONE;
    private long bytesIn = NONE;
    private long durationNanos = NONE;
    private @Nullable String error;
    private @Nullable String credential;
    private @Nullable String credentialOmitted;

    private Decision(Event event, Flow flow, Verdict verdict) {
        this.event = event;
        this.flow = flow;
        this.verdict = verdict;
    }

    public static Decision dns(String host, String queryType, Protocol transport, Verdict verdict) {
        Decision decision = new Decision(Event.DNS, new Flow(host, null, 53, transport), verdict);
        decision.queryType = queryType;
        return decision;
    }

    public static Decision connect(Flow flow, Verdict verdict) {
        return new Decision(Event.CONNECT, flow, verdict);
    }

    /** The query of {@code target} is dropped and its tokens are masked here, so that no log can hold either. */
    public static Decision request(Flow flow, String method, String target, Verdict verdict) {
        Decision decision = new Decision(Event.REQUEST, flow, verdict);
        decision.method = method;
        decision.path = PathTokens.mask(RequestPath.withoutQuery(target));
        return decision;
    }

    /** What a git, MCP or GraphQL request asks for. */
    public Decision operations(List<Operation> asked) {
        operation = asked.isEmpty() ? null : Operation.toText(asked);
        return this;
    }

    public Decision answers(List<Address> addresses) {
        answers = addresses;
        return this;
    }

    public Decision searchExpansion(boolean expansion) {
        searchExpansion = expansion;
        return this;
    }

    /** Marks the second line of a long connection, whose first was logged while it was open. */
    public Decision closing() {
        closing = true;
        return this;
    }

    public Decision status(int code) {
        status = code;
        return this;
    }

    /** Bytes from the workload, and to it. */
    public Decision bytes(long out, long in) {
        bytesOut = out;
        bytesIn = in;
        return this;
    }

    /** Sets the duration from an earlier {@link System#nanoTime}. */
    public Decision since(long startNanos) {
        durationNanos = System.nanoTime() - startNanos;
        return this;
    }

    /** It was allowed, but the upstream failed. */
    public Decision error(@Nullable String problem) {
        error = problem;
        return this;
    }

    /** Says that a credential was added to the request. {@code label} names it and is never the secret. */
    public Decision credential(@Nullable String label) {
        credential = label;
        return this;
    }

    /** Says why the request went without a credential that it would otherwise have got. */
    public Decision credentialOmitted(@Nullable String why) {
        credentialOmitted = why;
        return this;
    }

    public Event event() {
        return event;
    }

    public Flow flow() {
        return flow;
    }

    public Verdict verdict() {
        return verdict;
    }

    public @Nullable String method() {
        return method;
    }

    public @Nullable String path() {
        return path;
    }

    public @Nullable String operation() {
        return operation;
    }

    public @Nullable String queryType() {
        return queryType;
    }

    public List<Address> answers() {
        return answers;
    }

    public boolean isSearchExpansion() {
        return searchExpansion;
    }

    /** Whether {@code postern verify} caused it. */
    public boolean isProbe() {
        return probe;
    }

    void markAsProbe() {
        probe = true;
    }

    /** Whether it says nothing about what the workload wants, so that it is logged but raises no alert. */
    public boolean isNoise() {
        return searchExpansion || probe;
    }

    public boolean isClosing() {
        return closing;
    }

    public int status() {
        return status;
    }

    public long bytesOut() {
        return bytesOut;
    }

    public long bytesIn() {
        return bytesIn;
    }

    public long durationNanos() {
        return durationNanos;
    }

    public @Nullable String error() {
        return error;
    }

    /** The rule that would allow it, if it is denied and a grant could help. */
    public @Nullable String smallestRule() {
        Reason reason = verdict.denial();
        Flow named = alias() == null ? flow : new Flow(alias(), flow.address(), flow.port(), flow.protocol());
        return reason == null ? null : SmallestRule.of(reason.code(), named, method, path, operation);
    }

    public @Nullable String alias() {
        return verdict.deniedAlias();
    }

    public @Nullable String credential() {
        return credential;
    }

    public @Nullable String credentialOmitted() {
        return credentialOmitted;
    }
}
