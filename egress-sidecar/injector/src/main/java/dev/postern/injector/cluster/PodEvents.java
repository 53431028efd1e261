package dev.postern.injector.cluster;

import dev.postern.injector.pod.PodDocument;
import dev.postern.policy.parse.Printable;
import io.fabric8.kubernetes.api.model.Event;
import io.fabric8.kubernetes.api.model.EventBuilder;
import io.fabric8.kubernetes.client.KubernetesClient;
import io.fabric8.kubernetes.client.KubernetesClientException;
import java.net.HttpURLConnection;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Records warning Events on pods, each only once. One thread sends them, so that they never hold up a policy. */
final class PodEvents implements AutoCloseable {
    private static final Logger LOG = LoggerFactory.getLogger(PodEvents.class);
    private static final int MAX_MESSAGE = 1000;

    private final KubernetesClient client;
    private final ExecutorService sender =
            Executors.newSingleThreadExecutor(Thread.ofVirtual().factory());
    /** By pod, then by reason: a digest of the last message. */
    private final Map<String, Map<String, String>> said = new ConcurrentHashMap<>();

    PodEvents(KubernetesClient client) {
        this.client = client;
    }

    void warn(CoveredPod pod, String reason, String message) {
        String digest = PodDocument.revisionOf(message);
        String before =
                said.computeIfAbsent(pod.uid(), _ -> new ConcurrentHashMap<>()).put(reason, digest);
        if (!digest.equals(before)) {
            sender.execute(() -> record(pod, reason, message));
        }
    }

    void forget(CoveredPod pod) {
        said.remove(pod.uid());
    }

    /** Any later attempt with the same {@code id}, also by the next leader, gets a conflict and repeats nothing. */
    static EventBuilder about(String namespace, String pod, String podUid, String id) {
        String now = Instant.now().truncatedTo(ChronoUnit.SECONDS).toString();
        return new EventBuilder()
                .withNewMetadata()
                .withNamespace(namespace)
                .withName("postern." + id)
                .endMetadata()
                .withNewInvolvedObject()
                .withApiVersion("v1")
                .withKind("Pod")
                .withNamespace(namespace)
                .withName(pod)
                .withUid(podUid)
                .endInvolvedObject()
                .withNewSource("postern-injector", null)
                .withFirstTimestamp(now)
                .withLastTimestamp(now)
                .withCount(1);
    }

    /** Returns once it is sent. Its name keeps the API server from taking the same words twice. */
    void record(CoveredPod pod, String reason, String message) {
        Event event = about(pod.namespace(), pod.name(), pod.uid(), pod.uid() + "." + PodDocument.revisionOf(message))
                .withType("Warning")
                .withReason(reason)
                .withMessage(Printable.of(message, MAX_MESSAGE))
                .build();
        try {
            client.resource(event).create();
        } catch (KubernetesClientException failure) {
            if (failure.getCode() != HttpURLConnection.HTTP_CONFLICT) {
                LOG.warn("Could not record {} for pod {}: {}", reason, pod.key(), failure.getMessage());
            }
        }
    }

    @Override
    public void close() {
        sender.shutdownNow();
    }
}
