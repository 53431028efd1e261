package dev.postern.injector.cluster;

import com.fasterxml.jackson.databind.JsonNode;
import dev.postern.injector.pod.JsonTrees;
import io.fabric8.kubernetes.client.KubernetesClient;
import io.fabric8.kubernetes.client.dsl.base.PatchContext;
import io.fabric8.kubernetes.client.dsl.base.PatchType;
import java.time.Instant;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** The condition that each pod has in the API, and the threads that change it. */
final class PodConditions implements AutoCloseable {
    /** Few, so that what waits here is never old. The next report brings the rest again. */
    private static final int MAX_WAITING = 256;

    private final KubernetesClient client;
    private final Map<String, PodCondition> stored = new ConcurrentHashMap<>();
    private final Set<String> waiting = ConcurrentHashMap.newKeySet();
    private final ExecutorService writers =
            Executors.newFixedThreadPool(4, Thread.ofVirtual().factory());

    PodConditions(KubernetesClient client) {
        this.client = client;
    }

    void seen(JsonNode pod) {
        stored.compute(
                JsonTrees.text(pod, "/metadata/uid"),
                (_, _) -> PodCondition.in(pod).orElse(null));
    }

    Optional<PodCondition> of(CoveredPod pod) {
        return Optional.ofNullable(stored.get(pod.uid()));
    }

    void write(CoveredPod pod, PodCondition condition) {
        if (waiting.size() < MAX_WAITING && waiting.add(pod.uid())) {
            writers.execute(() -> {
                Controller.attempt("write the condition of pod " + pod.key(), () -> patch(pod, condition));
                waiting.remove(pod.uid());
            });
        }
    }

    private void patch(CoveredPod pod, PodCondition condition) {
        JsonNode patch = condition.toPatch(pod.uid(), stored.get(pod.uid()), Instant.now());
        PodApi.of(client, pod)
                .subresource("status")
                .patch(PatchContext.of(PatchType.STRATEGIC_MERGE), patch.toString());
    }

    void forget(CoveredPod pod) {
        stored.remove(pod.uid());
    }

    @Override
    public void close() {
        writers.shutdownNow();
    }
}
