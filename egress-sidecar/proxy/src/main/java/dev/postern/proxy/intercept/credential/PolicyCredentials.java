package dev.postern.proxy.intercept.credential;

import dev.postern.policy.Credential;
import dev.postern.policy.Rule;
import dev.postern.policy.Verdict;
import dev.postern.proxy.intercept.filter.FilterContext;
import dev.postern.proxy.intercept.filter.RequestFailure;
import dev.postern.proxy.intercept.filter.RequestPermit;
import dev.postern.proxy.intercept.filter.RequestReading;
import dev.postern.proxy.intercept.tls.TlsHandshakes;
import dev.postern.proxy.relay.TokenTransport;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Provides the credentials of the policy's rules. It asks their sources for each request, so a rotation applies at once. */
public final class PolicyCredentials implements CredentialProvider<List<Credential>> {
    /** Bounds what old policies leave behind. */
    private static final int MAX_CACHED = 256;

    private record Prepared(List<SecretValue> values, SecretEdits edits) {}

    private final SandboxSecrets held;
    private final SecretSources sources;
    private final IdentityHashMap<List<Credential>, Prepared> cache = new IdentityHashMap<>();

    public PolicyCredentials(SandboxSecrets secrets, TokenTransport transport, Supplier<@Nullable TlsHandshakes> tls) {
        this.held = secrets;
        this.sources = new SecretSources(secrets, transport, tls);
    }

    @Override
    public @Nullable List<Credential> select(FilterContext context, RequestReading reading) {
        RequestPermit permit = context.permit();
        List<Credential> credentials = RequestPermit.credentialsOf(
                reading.equals(permit.readings().getFirst())
                        ? permit.verdict()
                        : context.decider().request(context.flow(), reading.method(), reading.target()));
        return credentials.isEmpty() ? null : credentials;
    }

    /** A request that only audit mode lets through has no rule, so any of its host's credentials counts. */
    @Override
    public boolean wasMeantFor(FilterContext context) {
        Verdict verdict = context.permit().verdict();
        return verdict instanceof Verdict.Allow
                ? !RequestPermit.credentialsOf(verdict).isEmpty()
                : context.decider().hasCredential(context.flow());
    }

    @Override
    public CompletableFuture<SecretEdits> fetch(List<Credential> credentials, FilterContext context)
            throws RequestFailure {
        // The usual case, which has nothing to wait for.
        if (credentials.size() == 1 && credentials.getFirst().from() instanceof Credential.Held source) {
            return CompletableFuture.completedFuture(editsFor(credentials, List.of(SecretValue.of(held.read(source)))));
        }
        Rule owner = Objects.requireNonNull(context.permit().verdict().decidingRule());
        List<Credential.Source> wanted =
                credentials.stream().map(Credential::from).toList();
        return sources.getAll(wanted, owner).thenApply(values -> editsFor(credentials, values));
    }

    private SecretEdits editsFor(List<Credential> credentials, List<SecretValue> values) {
        Prepared prepared = cache.get(credentials);
        if (prepared == null || !prepared.values().equals(values)) {
            if (cache.size() >= MAX_CACHED) {
                cache.clear();
            }
            prepared = new Prepared(values, CredentialForms.editsFor(credentials, values, () -> {
                for (int i = 0; i < values.size(); i++) {
                    sources.drop(credentials.get(i).from(), values.get(i));
                }
            }));
            cache.put(credentials, prepared);
        }
        return prepared.edits();
    }
}
