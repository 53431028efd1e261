package dev.postern.injector.cluster;

import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.postern.injector.cluster.LayerCache.Stored;
import dev.postern.injector.layers.Grant;
import dev.postern.injector.layers.Guardrail;
import dev.postern.injector.pod.JsonTrees;
import io.fabric8.kubernetes.api.model.Event;
import io.fabric8.kubernetes.api.model.ObjectMeta;
import io.fabric8.kubernetes.client.KubernetesClient;
import io.fabric8.kubernetes.client.KubernetesClientException;
import io.fabric8.kubernetes.client.dsl.base.PatchContext;
import io.fabric8.kubernetes.client.dsl.base.PatchType;
import java.net.HttpURLConnection;
import java.time.Instant;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Writes the statuses of ClusterEgressPolicies and EgressGrants, and the Events that are the record of each grant. */
record LayerReporter(KubernetesClient client, LayerCache cache) implements LayerCache.GrantListener {
    private static final Logger LOG = LoggerFactory.getLogger(LayerReporter.class);
    private static final int MAX_MESSAGE = 1000;

    void report(List<PodReport> pods, Instant now) {
        Map<String, PodReport> byUid = new HashMap<>();
        pods.forEach(pod -> byUid.put(pod.pod().uid(), pod));
        for (Stored<Grant> stored : cache.storedGrants()) {
            Controller.attempt("report on " + stored.compiled().label(), () -> report(stored, byUid, now));
        }
        for (Stored<Guardrail> stored : cache.storedPolicies()) {
            Guardrail guardrail = stored.compiled();
            List<PodReport> selected = pods.stream()
                    .filter(pod -> pod.layers().guardrails().contains(guardrail.label()))
                    .toList();
            ObjectNode status = statusOf(stored, now).of(guardrail, selected);
            if (!status.equals(stored.status())) {
                Controller.attempt("write the status of " + guardrail.label(), () -> write(stored, status));
            }
        }
    }

    /** The Event comes before the status, so one that could not be recorded is tried again. */
    private void report(Stored<Grant> stored, Map<String, PodReport> pods, Instant now) {
        Grant grant = stored.compiled();
        Instant created = Instant.parse(stored.resource().getMetadata().getCreationTimestamp());
        ObjectNode status = statusOf(stored, now).of(grant, created, pods.get(grant.podUid()));
        if (status.equals(stored.status())) {
            return;
        }
        if (stored.status().isEmpty()) {
            record(stored, "Granted", grant.record());
        }
        if (JsonTrees.text(status, "/conditions/0/reason").equals(LayerStatus.EXPIRED)) {
            record(stored, "GrantExpired", grant.label() + " ended at " + grant.ends() + ".");
        }
        write(stored, status);
    }

    /** A grant may be in force and gone again between two reports. */
    @Override
    public void grantAdded(Stored<Grant> grant) {
        recordSoon(grant, "Granted", grant.compiled().record());
    }

    @Override
    public void grantDeleted(Stored<Grant> grant) {
        if (Instant.now().isBefore(grant.compiled().ends())) {
            recordSoon(grant, "GrantRevoked", grant.compiled().label() + " was deleted before its end.");
        }
    }

    private void recordSoon(Stored<Grant> grant, String reason, String message) {
        Thread.startVirtualThread(() -> Controller.attempt("record " + reason, () -> record(grant, reason, message)));
    }

    /** Events last an hour in most clusters, so the injector's log gets the same words. */
    private void record(Stored<Grant> stored, String reason, String message) {
        Grant grant = stored.compiled();
        if (!grant.problems().isEmpty() || grant.podUid().isEmpty()) {
            return;
        }
        String id = stored.resource().getMetadata().getUid() + "." + reason.toLowerCase(Locale.ROOT);
        Event event = PodEvents.about(grant.namespace(), grant.pod(), grant.podUid(), id)
                .withType("Normal")
                .withReason(reason)
                .withMessage(message.substring(0, Math.min(message.length(), MAX_MESSAGE)))
                .build();
        try {
            client.resource(event).create();
            LOG.info("{} for pod {}/{}: {}", reason, grant.namespace(), grant.pod(), message);
        } catch (KubernetesClientException failure) {
            if (failure.getCode() != HttpURLConnection.HTTP_CONFLICT) {
                throw failure;
            }
        }
    }

    private static LayerStatus statusOf(Stored<?> stored, Instant now) {
        return new LayerStatus(CustomResources.generation(stored.resource()), stored.status(), now);
    }

    /** The uid keeps the status off a later object of the same name. */
    private void write(Stored<?> stored, ObjectNode status) {
        ObjectMeta metadata = stored.resource().getMetadata();
        ObjectNode patch = JsonTrees.object().set("status", status);
        patch.putObject("metadata").put("uid", metadata.getUid());
        (stored.compiled() instanceof Grant
                        ? client.genericKubernetesResources(CustomResources.GRANTS)
                                .inNamespace(metadata.getNamespace())
                                .withName(metadata.getName())
                        : client.genericKubernetesResources(CustomResources.CLUSTER_POLICIES)
                                .withName(metadata.getName()))
                .subresource("status")
                .patch(PatchContext.of(PatchType.JSON_MERGE), patch.toString());
    }
}
