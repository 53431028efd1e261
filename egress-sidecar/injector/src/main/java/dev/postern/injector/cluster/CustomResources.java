package dev.postern.injector.cluster;

import com.fasterxml.jackson.databind.JsonNode;
import dev.postern.injector.layers.Grant;
import dev.postern.injector.layers.Guardrail;
import dev.postern.injector.pod.JsonTrees;
import dev.postern.injector.pod.Names;
import io.fabric8.kubernetes.api.model.GenericKubernetesResource;
import io.fabric8.kubernetes.client.dsl.base.ResourceDefinitionContext;
import java.util.Objects;
import java.util.function.Consumer;

/** Reads Postern's own kinds of object, for which the client has no classes. */
final class CustomResources {
    static final ResourceDefinitionContext POLICIES = type(Names.POLICY_KIND, "egresspolicies", true);
    static final ResourceDefinitionContext CLUSTER_POLICIES = type(Guardrail.KIND, "clusteregresspolicies", false);
    static final ResourceDefinitionContext GRANTS = type(Grant.KIND, "egressgrants", true);

    private CustomResources() {}

    private static ResourceDefinitionContext type(String kind, String plural, boolean namespaced) {
        return new ResourceDefinitionContext.Builder()
                .withGroup("postern.dev")
                .withVersion("v1alpha1")
                .withKind(kind)
                .withPlural(plural)
                .withNamespaced(namespaced)
                .build();
    }

    static JsonNode part(GenericKubernetesResource resource, String field) {
        return JsonTrees.MAPPER.valueToTree(resource.getAdditionalProperties().get(field));
    }

    static int generation(GenericKubernetesResource resource) {
        return Objects.requireNonNullElse(resource.getMetadata().getGeneration(), 0L)
                .intValue();
    }

    /** It changes with the spec, and when the object is made again, but not with the status. */
    static String version(GenericKubernetesResource resource) {
        return resource.getMetadata().getUid() + "/" + resource.getMetadata().getGeneration();
    }

    /** Tells of each new {@link #version}, and of each deletion. */
    static Changes<GenericKubernetesResource> onNewVersion(
            Consumer<GenericKubernetesResource> changed, Consumer<GenericKubernetesResource> deleted) {
        return new Changes<>(
                (old, now) -> {
                    if (old.isEmpty() || !version(old.get()).equals(version(now))) {
                        changed.accept(now);
                    }
                },
                deleted);
    }
}
