package dev.postern.injector.delivery;

import dev.postern.injector.pod.PodDocument;
import dev.postern.policy.Credential;
import dev.postern.policy.parse.InvalidPolicyException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.WeakHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.Semaphore;

/** The Secrets and tokens that pods need now. A pod gets only what its own policy names, from its own namespace. */
final class Supplies {
    /** Each watch is a connection. Further Secrets are only read again from time to time. */
    private static final int MAX_WATCHES = 500;

    private final ApiAccess api;
    private final DeliverySettings settings;
    private final Executor threads;
    private final Semaphore watches = new Semaphore(MAX_WATCHES);
    private final Map<List<String>, Supply> supplies = new HashMap<>();
    private final Map<String, List<Credential.Held>> namedByPolicy = new WeakHashMap<>();

    Supplies(ApiAccess api, DeliverySettings settings, Executor threads) {
        this.api = api;
        this.settings = settings;
        this.threads = threads;
    }

    synchronized List<Credential.Held> namedIn(String policy) {
        return namedByPolicy.computeIfAbsent(policy, Supplies::parse);
    }

    /** The chart may have dropped an audience since a pod was given a volume for it. */
    boolean isBanned(Credential.Held source) {
        return source instanceof Credential.FromServiceAccount token
                && !settings.audiences().contains(token.audience());
    }

    synchronized Supply use(Recipient pod, Credential.Held source, Runnable user) {
        Supply supply = supplies.get(key(pod, source));
        if (supply == null) {
            supply = source instanceof Credential.FromSecret secret
                    ? new SecretSupply(api, settings, watches, pod.namespace(), secret.name())
                    : new TokenSupply(api, settings, pod, (Credential.FromServiceAccount) source);
            supplies.put(key(pod, source), supply);
            supply.users.add(user);
            threads.execute(supply);
        }
        supply.users.add(user);
        return supply;
    }

    synchronized void leave(Recipient pod, Credential.Held source, Supply supply, Runnable user) {
        supply.users.remove(user);
        if (supply.users.isEmpty() && supplies.remove(key(pod, source), supply)) {
            supply.stop();
        }
    }

    private static List<String> key(Recipient pod, Credential.Held source) {
        return source instanceof Credential.FromSecret secret
                ? List.of("secret", pod.namespace(), secret.name())
                : List.of("token", pod.uid(), source.label());
    }

    private static List<Credential.Held> parse(String policy) {
        try {
            return PodDocument.parse("policy", policy).allow().stream()
                    .flatMap(rule -> rule.credentials().stream())
                    .flatMap(credential -> credential.held().stream())
                    .filter(source ->
                            source instanceof Credential.FromSecret || source instanceof Credential.FromServiceAccount)
                    .distinct()
                    .toList();
        } catch (InvalidPolicyException invalid) {
            return List.of();
        }
    }
}
