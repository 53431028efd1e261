package dev.postern.injector.cluster;

import static dev.postern.injector.cluster.CustomResources.POLICIES;
import static dev.postern.injector.cluster.CustomResources.part;
import static java.util.stream.Collectors.toSet;

import dev.postern.injector.cluster.ClusterAccess.StoredPolicy;
import dev.postern.injector.layers.Services;
import dev.postern.injector.pod.NamedPolicy;
import io.fabric8.kubernetes.api.model.GenericKubernetesResource;
import io.fabric8.kubernetes.client.KubernetesClient;
import io.fabric8.kubernetes.client.informers.SharedIndexInformer;
import io.fabric8.kubernetes.client.informers.cache.Cache;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.regex.Pattern;

/** Every EgressPolicy in the cluster, each parsed once for each generation and each change to its Services. */
public final class PolicyCache {
    private static final Pattern POSSIBLE_NAME = Pattern.compile("[a-z0-9][a-z0-9.-]*");

    private final KubernetesClient client;
    private final LayerCache layerCache;
    private final Services services;
    private final SharedIndexInformer<GenericKubernetesResource> informer;
    private final Map<String, LayerCache.Version<Services.Compiled>> compiled = new ConcurrentHashMap<>();

    /** Returns once it holds every policy. */
    public PolicyCache(KubernetesClient client, LayerCache layerCache) {
        this.layerCache = layerCache;
        this.services = layerCache.services();
        this.client = client;
        informer = client.genericKubernetesResources(POLICIES)
                .inAnyNamespace()
                .withLimit(100L)
                .runnableInformer(0);
        informer.addEventHandler(CustomResources.onNewVersion(this::changed, policy -> {
            compiled.remove(Cache.metaNamespaceKeyFunc(policy));
            changed(policy);
        }));
        informer.run();
    }

    /** On a cache miss it asks the API server, since a policy and its first pod are often applied together. */
    public NamedPolicy get(String namespace, String name) {
        return cached(new PolicyKey(namespace, name))
                .or(() -> Optional.of(name)
                        .filter(POSSIBLE_NAME.asMatchPredicate())
                        .map(_ -> client.genericKubernetesResources(POLICIES)
                                .inNamespace(namespace)
                                .withName(name)
                                .get())
                        .map(policy ->
                                services.compile(name, part(policy, "spec")).policy()))
                .orElseGet(() -> new NamedPolicy.Missing(name));
    }

    public Set<String> credentialSecrets(String namespace) {
        return informer.getIndexer().byIndex(Cache.NAMESPACE_INDEX, namespace).stream()
                .flatMap(policy -> compile(policy).secrets().stream())
                .collect(toSet());
    }

    public boolean isRunning() {
        return informer.isRunning() && layerCache.isRunning();
    }

    LayerCache layerCache() {
        return layerCache;
    }

    Optional<NamedPolicy> cached(PolicyKey key) {
        return Optional.ofNullable(informer.getStore().getByKey(Cache.namespaceKeyFunc(key.namespace(), key.name())))
                .map(this::compile);
    }

    List<StoredPolicy> all() {
        return informer.getStore().list().stream()
                .map(policy -> new StoredPolicy(
                        PolicyKey.of(policy),
                        compile(policy),
                        CustomResources.generation(policy),
                        part(policy, "status")))
                .toList();
    }

    private NamedPolicy compile(GenericKubernetesResource policy) {
        String name = policy.getMetadata().getName();
        return layerCache
                .compile(compiled, policy, Services.Compiled::used, spec -> services.compile(name, spec))
                .policy();
    }

    private void changed(GenericKubernetesResource policy) {
        PolicyKey key = PolicyKey.of(policy);
        layerCache.tell(pod -> key.equals(pod.policy()));
    }
}
