package dev.postern.injector.cluster;

import io.fabric8.kubernetes.api.model.Pod;
import io.fabric8.kubernetes.api.model.PodBuilder;
import io.fabric8.kubernetes.client.KubernetesClient;
import io.fabric8.kubernetes.client.dsl.FilterWatchListDeletable;
import io.fabric8.kubernetes.client.dsl.Resource;
import io.fabric8.kubernetes.client.informers.SharedIndexInformer;
import io.fabric8.kubernetes.client.informers.cache.ReducedStateItemStore;

/** Watches and patches pods without holding them. */
final class PodApi {
    private PodApi() {}

    /** Whole pods, with their policies, would not fit in memory. So it lists in pages, and keeps only versions. */
    static SharedIndexInformer<Pod> unfinished(KubernetesClient client, FilterWatchListDeletable<Pod, ?, ?> pods) {
        return pods.withoutField("status.phase", "Succeeded")
                .withoutField("status.phase", "Failed")
                .withLimit(100L)
                .runnableInformer(0)
                .itemStore(new ReducedStateItemStore<>(
                        ReducedStateItemStore.NAME_KEY_STATE, Pod.class, client.getKubernetesSerialization()))
                .removeNamespaceIndex();
    }

    static Resource<Pod> of(KubernetesClient client, CoveredPod pod) {
        return client.resource(new PodBuilder()
                .withNewMetadata()
                .withNamespace(pod.namespace())
                .withName(pod.name())
                .endMetadata()
                .build());
    }
}
