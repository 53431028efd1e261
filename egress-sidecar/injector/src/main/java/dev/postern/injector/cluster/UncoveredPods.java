package dev.postern.injector.cluster;

import dev.postern.injector.pod.Names;
import io.fabric8.kubernetes.api.model.Pod;
import io.fabric8.kubernetes.client.KubernetesClient;
import io.fabric8.kubernetes.client.informers.SharedIndexInformer;
import io.fabric8.kubernetes.client.informers.cache.Cache;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** Watches for pods that should be covered and are not, such as those that are older than their namespace's label. */
final class UncoveredPods implements AutoCloseable {
    private final Map<String, BarePod> bare = new ConcurrentHashMap<>();
    private final LayerCache namespaces;
    private final SharedIndexInformer<Pod> pods;

    UncoveredPods(KubernetesClient client, LayerCache namespaces) {
        this.namespaces = namespaces;
        pods = PodApi.unfinished(client, client.pods().inAnyNamespace().withoutLabel(Names.SIDECAR_LABEL));
        pods.addEventHandler(new Changes<Pod>(
                (_, pod) -> bare.put(
                        Cache.metaNamespaceKeyFunc(pod), BarePod.of(pod).seenFrom(client.getNamespace())),
                pod -> bare.remove(Cache.metaNamespaceKeyFunc(pod))));
    }

    /** Returns once it has listed them all. */
    void start() {
        pods.run();
    }

    boolean isRunning() {
        return pods.isRunning();
    }

    List<BarePod> list() {
        return bare.values().stream()
                .filter(pod -> pod.shouldBeCovered(namespaces.cachedLabel(pod.namespace(), BarePod.NAMESPACE_LABEL)))
                .toList();
    }

    @Override
    public void close() {
        pods.close();
    }
}
