package dev.postern.injector.cluster;

import static dev.postern.injector.cluster.CustomResources.part;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.postern.injector.layers.Grant;
import dev.postern.injector.layers.Guardrail;
import dev.postern.injector.layers.Layers;
import dev.postern.injector.layers.Services;
import dev.postern.injector.pod.JsonTrees;
import io.fabric8.kubernetes.api.model.GenericKubernetesResource;
import io.fabric8.kubernetes.api.model.Namespace;
import io.fabric8.kubernetes.api.model.ObjectMeta;
import io.fabric8.kubernetes.api.model.Service;
import io.fabric8.kubernetes.client.KubernetesClient;
import io.fabric8.kubernetes.client.informers.SharedIndexInformer;
import io.fabric8.kubernetes.client.informers.cache.Cache;
import io.fabric8.kubernetes.client.informers.cache.ReducedStateItemStore;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Every ClusterEgressPolicy and EgressGrant, the namespaces' labels and the Services' ports. Answers come straight from
 * the informers' stores, so they are complete as soon as the constructor returns.
 */
public final class LayerCache implements Layers.Source {
    private static final String BY_POD = "pod";
    private static final int REMEMBERED_SERVICES = 20_000;

    /** A compiled object, as it is stored. */
    record Stored<T>(GenericKubernetesResource resource, T compiled) {
        JsonNode status() {
            return part(resource, "status");
        }
    }

    interface GrantListener {
        default void grantAdded(Stored<Grant> grant) {}

        default void grantDeleted(Stored<Grant> grant) {}
    }

    record Version<T>(String version, T compiled) {}

    private final KubernetesClient client;
    private final Services services;
    private final SharedIndexInformer<Service> serviceInformer;
    private final SharedIndexInformer<Namespace> namespaces;
    private final SharedIndexInformer<GenericKubernetesResource> policies;
    private final SharedIndexInformer<GenericKubernetesResource> grants;
    private final Map<String, Version<Guardrail>> compiledPolicies = new ConcurrentHashMap<>();
    private final Map<String, Version<Grant>> compiledGrants = new ConcurrentHashMap<>();
    private final Map<String, JsonNode> serviceSpecs = new ConcurrentHashMap<>();
    private volatile Consumer<Predicate<CoveredPod>> podListener = _ -> {};
    private volatile GrantListener grantListener = new GrantListener() {};

    public LayerCache(KubernetesClient client, String clusterDomain) {
        this.client = client;
        this.services = new Services(clusterDomain, this::serviceSpec);
        serviceInformer = client.services()
                .inAnyNamespace()
                .withLimit(200L)
                .runnableInformer(0)
                .itemStore(new ReducedStateItemStore<>(
                        ReducedStateItemStore.NAME_KEY_STATE,
                        Service.class,
                        client.getKubernetesSerialization(),
                        "spec.type",
                        "spec.clusterIP",
                        "spec.ports"))
                .removeNamespaceIndex();
        namespaces = client.namespaces().withLimit(200L).runnableInformer(0);
        policies = client.genericKubernetesResources(CustomResources.CLUSTER_POLICIES)
                .withLimit(100L)
                .runnableInformer(0);
        grants = client.genericKubernetesResources(CustomResources.GRANTS)
                .inAnyNamespace()
                .withLimit(100L)
                .runnableInformer(0)
                .addIndexers(Map.of(BY_POD, grant -> List.of(podUid(grant))));
        serviceInformer.addEventHandler(new Changes<Service>((_, now) -> serviceChanged(now), this::serviceChanged));
        namespaces.addEventHandler(new Changes<Namespace>(this::namespaceChanged, _ -> {}));
        policies.addEventHandler(CustomResources.onNewVersion(_ -> tell(_ -> true), gone -> {
            compiledPolicies.remove(gone.getMetadata().getName());
            tell(_ -> true);
        }));
        grants.addEventHandler(CustomResources.onNewVersion(this::grantChanged, this::grantDeleted));
        informers().forEach(SharedIndexInformer::run);
    }

    private List<SharedIndexInformer<?>> informers() {
        return List.of(serviceInformer, namespaces, policies, grants);
    }

    public boolean isRunning() {
        return informers().stream().allMatch(SharedIndexInformer::isRunning);
    }

    /** Tells of the pods whose layers or policy may have changed, and of grants. There is one listener, the leader. */
    void listen(Consumer<Predicate<CoveredPod>> ofPods, GrantListener ofGrants) {
        podListener = ofPods;
        grantListener = ofGrants;
    }

    void stopTelling() {
        listen(_ -> {}, new GrantListener() {});
    }

    @Override
    public Services services() {
        return services;
    }

    @Override
    public List<Guardrail> guardrails() {
        return storedPolicies().stream().map(Stored::compiled).toList();
    }

    List<Stored<Guardrail>> storedPolicies() {
        return byName(policies.getStore().list()).map(this::storedPolicy).toList();
    }

    @Override
    public List<Grant> grants(String podUid) {
        return byName(grants.getIndexer().byIndex(BY_POD, podUid))
                .map(grant -> stored(grant).compiled())
                .toList();
    }

    List<Stored<Grant>> storedGrants() {
        return grants.getStore().list().stream().map(this::stored).toList();
    }

    /** On a cache miss it asks the API server, since a namespace and its first pod are often made together. */
    @Override
    public Map<String, String> namespaceLabels(String name) {
        Namespace namespace = namespaces.getStore().getByKey(name);
        if (namespace == null) {
            namespace = client.namespaces().withName(name).get();
        }
        return namespace == null ? Map.of() : namespace.getMetadata().getLabels();
    }

    /** Answers from memory, so it may be called often. */
    @Nullable
    String cachedLabel(String namespace, String key) {
        Namespace found = namespaces.getStore().getByKey(namespace);
        return found == null ? null : found.getMetadata().getLabels().get(key);
    }

    private Stored<Guardrail> storedPolicy(GenericKubernetesResource policy) {
        String name = policy.getMetadata().getName();
        Function<JsonNode, Guardrail> compiler = spec -> Guardrail.compile(name, spec, services);
        return new Stored<>(policy, compile(compiledPolicies, policy, Guardrail::used, compiler));
    }

    private Stored<Grant> stored(GenericKubernetesResource grant) {
        ObjectMeta metadata = grant.getMetadata();
        Function<JsonNode, Grant> compiler =
                spec -> Grant.compile(metadata.getNamespace(), metadata.getName(), spec, services);
        return new Stored<>(grant, compile(compiledGrants, grant, Grant::used, compiler));
    }

    /** Parses an object again only if its spec, or a Service that it names, has changed. */
    <T> T compile(
            Map<String, Version<T>> known,
            GenericKubernetesResource resource,
            Function<T, Map<String, JsonNode>> used,
            Function<JsonNode, T> compiler) {
        String key = Cache.metaNamespaceKeyFunc(resource);
        String version = CustomResources.version(resource);
        Version<T> last = known.get(key);
        if (last == null || !last.version().equals(version) || !services.match(used.apply(last.compiled()))) {
            last = new Version<>(version, compiler.apply(part(resource, "spec")));
            known.put(key, last);
        }
        return last.compiled();
    }

    /** Only the Services that some rule has asked about are kept whole, and only their changes wake the pods. */
    private JsonNode serviceSpec(String key) {
        // Policies may name any number of Services that do not exist. Those still in use are soon asked about again.
        if (serviceSpecs.size() > REMEMBERED_SERVICES) {
            serviceSpecs.clear();
        }
        return serviceSpecs.computeIfAbsent(key, this::readService);
    }

    private JsonNode readService(String key) {
        Service service = serviceInformer.getStore().getByKey(key);
        return service == null
                ? JsonTrees.MAPPER.missingNode()
                : client.getKubernetesSerialization()
                        .convertValue(service, ObjectNode.class)
                        .path("spec");
    }

    private void serviceChanged(Service service) {
        String key = Cache.metaNamespaceKeyFunc(service);
        if (serviceSpecs.remove(key) != null) {
            tell(_ -> true);
        }
    }

    private void namespaceChanged(Optional<Namespace> old, Namespace now) {
        if (!old.map(was -> was.getMetadata().getLabels())
                .equals(Optional.of(now.getMetadata().getLabels()))) {
            tell(pod -> pod.namespace().equals(now.getMetadata().getName()));
        }
    }

    private void grantChanged(GenericKubernetesResource grant) {
        grantListener.grantAdded(stored(grant));
        tell(pod -> pod.namespace().equals(grant.getMetadata().getNamespace()));
    }

    private void grantDeleted(GenericKubernetesResource gone) {
        tell(pod -> pod.uid().equals(podUid(gone)));
        grantListener.grantDeleted(stored(gone));
        compiledGrants.remove(Cache.metaNamespaceKeyFunc(gone));
    }

    void tell(Predicate<CoveredPod> pods) {
        podListener.accept(pods);
    }

    private static Stream<GenericKubernetesResource> byName(List<GenericKubernetesResource> resources) {
        return resources.stream()
                .sorted(Comparator.comparing(resource -> resource.getMetadata().getName()));
    }

    private static String podUid(GenericKubernetesResource grant) {
        return Objects.toString(grant.get("spec", Grant.POD_UID), "");
    }
}
