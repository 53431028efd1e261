package dev.postern.proxy.intercept.credential;

import dev.postern.policy.Credential;
import dev.postern.policy.Rule;
import dev.postern.proxy.intercept.filter.RequestFailure;
import dev.postern.proxy.intercept.tls.TlsHandshakes;
import dev.postern.proxy.relay.TokenTransport;
import java.time.InstantSource;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Gets one sandbox's secrets: those that its host holds, and those that a server issues. Use it on the event loop. */
final class SecretSources {
    static final int MAX_LEASES = 64;

    /** A token belongs to the secrets that it was got with. When one of them changes, the token is not used again. */
    private record LeaseKey(Credential.Issued source, List<SecretValue> proofs) {}

    private final SandboxSecrets held;
    private final TokenTransport transport;
    private final Supplier<@Nullable TlsHandshakes> tls;
    private final LinkedHashMap<LeaseKey, TokenLease> leases = new LinkedHashMap<>(2, 0.75f, true);

    SecretSources(SandboxSecrets held, TokenTransport transport, Supplier<@Nullable TlsHandshakes> tls) {
        this.held = held;
        this.transport = transport;
        this.tls = tls;
    }

    /** {@code owner} is the rule that has the credential. It fails with a {@link RequestFailure}. */
    CompletableFuture<List<SecretValue>> getAll(List<Credential.Source> sources, Rule owner) {
        List<CompletableFuture<SecretValue>> all =
                sources.stream().map(source -> get(source, owner)).toList();
        return CompletableFuture.allOf(all.toArray(CompletableFuture<?>[]::new))
                .thenApply(_ -> all.stream().map(CompletableFuture::resultNow).toList());
    }

    /** The origin refused this value. */
    void drop(Credential.Source source, SecretValue value) {
        leases.forEach((key, lease) -> {
            if (key.source().equals(source)) {
                lease.drop(value);
            }
        });
    }

    private CompletableFuture<SecretValue> get(Credential.Source source, Rule owner) {
        try {
            return switch (source) {
                case Credential.Held one -> CompletableFuture.completedFuture(SecretValue.of(held.read(one)));
                case Credential.FromAwsKeys keys ->
                    getAll(keys.inputs(), owner)
                            .thenApply(parts -> new SecretValue(
                                    parts.stream().map(SecretValue::text).toList()));
                case Credential.Issued issued -> leaseOf(issued).get(() -> request(issued, owner));
            };
        } catch (RequestFailure unavailable) {
            return CompletableFuture.failedFuture(unavailable);
        }
    }

    private TokenLease leaseOf(Credential.Issued source) throws RequestFailure {
        List<SecretValue> proofs = new ArrayList<>(2);
        addProofs(source, proofs);
        LeaseKey key = new LeaseKey(source, proofs);
        TokenLease lease = leases.get(key);
        if (lease == null) {
            makeRoom();
            lease = new TokenLease(InstantSource.system(), transport::schedule);
            leases.put(key, lease);
        }
        return lease;
    }

    private void addProofs(Credential.Source source, List<SecretValue> proofs) throws RequestFailure {
        for (Credential.Source input : source.inputs()) {
            if (input instanceof Credential.FromServiceAccount identity) {
                // It must still be there, but its rotation changes nothing about whom it names.
                held.read(identity);
            } else if (input instanceof Credential.Held secret) {
                proofs.add(SecretValue.of(held.read(secret)));
            } else {
                addProofs(input, proofs);
            }
        }
    }

    /** A busy lease stays, so that this also bounds the sandbox's sockets to token servers. */
    private void makeRoom() throws RequestFailure {
        for (var oldest = leases.values().iterator(); leases.size() >= MAX_LEASES; ) {
            if (!oldest.hasNext()) {
                throw Unavailable.because(MAX_LEASES + " token requests are under way. Try again.");
            }
            if (!oldest.next().isBusy()) {
                oldest.remove();
            }
        }
    }

    private CompletableFuture<IssuedToken> request(Credential.Issued source, Rule owner) {
        return getAll(source.inputs(), owner).thenCompose(inputs -> {
            // A request gets a credential only over TLS, so this is loaded unless the sandbox has closed.
            TlsHandshakes handshakes = tls.get();
            if (handshakes == null) {
                return CompletableFuture.failedFuture(Unavailable.because("the sandbox has closed."));
            }
            TokenProtocol protocol = switch (source) {
                case Credential.FromOAuth2 oauth -> new OAuthProtocol(oauth, inputs);
                case Credential.FromAwsRole role -> new StsProtocol(role, inputs.getFirst(), transport.caller());
            };
            return new TokenCall(source, protocol, owner, transport, handshakes).start();
        });
    }
}
