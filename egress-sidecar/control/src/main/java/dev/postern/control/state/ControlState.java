package dev.postern.control.state;

import dev.postern.control.json.RequestRefusal;
import dev.postern.control.vault.Vault;
import dev.postern.policy.Decider;
import dev.postern.policy.Flow;
import dev.postern.policy.Rule;
import dev.postern.policy.Surroundings;
import dev.postern.proxy.intercept.RequestEditor;
import java.io.IOException;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.function.Function;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * The one way to change the policy or the vault. Changes go one at a time, and each returns once it is stored and in
 * force. One that fails leaves the stored state as it was. Readers never wait.
 */
public final class ControlState implements RequestEditor {
    /** The name of a policy that came through the API. */
    public static final String API = "api";

    private final Enforcer enforcer;
    private final ControlStore store;
    private volatile ControlSnapshot current;

    /** {@code inForce} is what the data plane has now. */
    public ControlState(ControlSnapshot inForce, Enforcer enforcer, ControlStore store) {
        this.current = inForce;
        this.enforcer = enforcer;
        this.store = store;
    }

    public Enforcer enforcer() {
        return enforcer;
    }

    public ControlSnapshot current() {
        return current;
    }

    public @Nullable Vault vault() {
        return current.vault();
    }

    @Override
    public Outcome edit(Flow flow, boolean tls, String method, String path) {
        return current.editor().edit(flow, tls, method, path);
    }

    /** {@code change} gives null to leave all as it is. */
    public synchronized @Nullable PolicyDocument changePolicy(
            Function<PolicyDocument, @Nullable PolicyDocument> change) {
        PolicyDocument next = change.apply(current.document());
        if (next == null) {
            return null;
        }
        // Any other source could be the file of the API's token or of the CA's key.
        if (!current.configured().credentialSources().containsAll(next.credentialSources())) {
            throw RequestRefusal.invalid(
                    "Through the API, a credential may come only from a source that the policy file"
                            + " names too. Put other secrets in the credential vault.");
        }
        write(current.withWritten(next), true);
        return next;
    }

    public synchronized @Nullable Vault changeVault(UnaryOperator<@Nullable Vault> change) {
        Vault next = change.apply(current.vault());
        write(current.withVault(next), false);
        enforcer.recheckRequests();
        return next;
    }

    /** The policy file has changed. The latest change wins, so it replaces a policy from the API. */
    public synchronized void reconfigure(PolicyDocument configured) throws IOException {
        // A file that was broken and then restored is no change, so the API's policy stays.
        boolean same = configured
                .policy()
                .revision()
                .equals(current.configured().policy().revision());
        ControlSnapshot next = same ? current : current.withConfigured(configured);
        commit(next, same || current.written() == null ? () -> {} : store.save(next, false));
    }

    public synchronized void allowAlways(List<Rule> rules) throws IOException {
        commit(current.withAllowedAlways(rules), () -> {});
    }

    private void write(ControlSnapshot next, boolean policyChanged) {
        // A bound host that a file already denies must not make every later write fail.
        Set<String> cutOff = boundHostsDenied(next);
        cutOff.removeAll(boundHostsDenied(current));
        if (!cutOff.isEmpty()) {
            throw RequestRefusal.invalid(String.join("\n", cutOff));
        }
        ControlStore.Undo undo;
        try {
            undo = store.save(next, policyChanged);
        } catch (IOException failure) {
            throw new RequestRefusal(500, "The change could not be stored, and nothing has changed: " + failure);
        }
        try {
            commit(next, undo);
        } catch (IOException failure) {
            throw new RequestRefusal(500, "The change could not be applied: " + failure.getMessage());
        }
    }

    private void commit(ControlSnapshot next, ControlStore.Undo undo) throws IOException {
        try {
            enforcer.apply(next.effectivePolicy());
        } catch (IOException | RuntimeException failure) {
            undo.run();
            throw failure;
        }
        current = next;
    }

    private Set<String> boundHostsDenied(ControlSnapshot snapshot) {
        Vault vault = snapshot.vault();
        return vault == null
                ? new LinkedHashSet<>()
                : vault.hostsDeniedBy(
                        new Decider(snapshot.effectivePolicy(), enforcer.guardrail(), Surroundings.USUAL));
    }
}
