package dev.postern.injector.cluster;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.postern.injector.layers.Grant;
import dev.postern.injector.layers.Guardrail;
import dev.postern.injector.pod.JsonTrees;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Builds the status of one ClusterEgressPolicy or EgressGrant.
 *
 * @param before its stored status, whose transition time carries over
 */
record LayerStatus(int generation, JsonNode before, Instant now) {
    static final String EXPIRED = "Expired";

    /** A new grant's pod may be one that the controller has yet to hear of. */
    private static final Duration POD_WAIT = Duration.ofSeconds(10);

    /** @param pods those that it selects */
    ObjectNode of(Guardrail guardrail, List<PodReport> pods) {
        boolean valid = guardrail.problems().isEmpty();
        long confirmed = pods.stream().filter(PodReport::holdsLayers).count();
        List<String> notes = new ArrayList<>(guardrail.problems());
        if (!valid) {
            notes.add("The pods that it selects can reach nothing until it is mended.");
        } else if (confirmed < pods.size()) {
            notes.add("Not every pod has confirmed it. postern status -A lists those that have not.");
        }
        notes.addAll(guardrail.warnings());
        String message = String.join(" ", notes);
        String reason = !valid ? "Invalid" : confirmed < pods.size() ? "Waiting" : "Confirmed";
        return inForce(reason.equals("Confirmed"), reason, message)
                .put("valid", valid)
                .put("summary", confirmed + "/" + pods.size())
                .put("message", StatusConditions.shortened(message));
    }

    ObjectNode of(Grant grant, Instant created, @Nullable PodReport pod) {
        if (!grant.problems().isEmpty()) {
            return inForce(false, "Invalid", String.join(" ", grant.problems()));
        }
        if (grant.podUid().isEmpty()) {
            return inForce(false, "Invalid", "Postern's webhook did not bind the grant to a pod. Create it again.");
        }
        if (!now.isBefore(grant.ends())) {
            return inForce(false, EXPIRED, "The grant ended at " + grant.ends() + ".");
        }
        if (pod == null || !pod.pod().namespace().equals(grant.namespace())) {
            return now.isBefore(created.plus(POD_WAIT))
                    ? inForce(false, "Pending", "Waiting for the pod.")
                    : inForce(false, "PodGone", "The pod is gone. A later pod of the same name needs its own grant.");
        }
        if (pod.layers().quarantined()) {
            return inForce(false, "Quarantined", "The pod is in quarantine, which no grant overrides.");
        }
        if (!pod.layers().grants().contains(grant.name())) {
            return pod.layers().warnings().isEmpty()
                    ? inForce(false, "Pending", "Waiting for the pod to be given the grant.")
                    : inForce(false, "Withheld", String.join(" ", pod.layers().warnings()));
        }
        return pod.holdsLayers()
                ? inForce(true, "InForce", "In force until " + grant.ends() + ".")
                : inForce(false, "Pending", "Waiting for the pod to confirm the grant.");
    }

    private ObjectNode inForce(boolean holds, String reason, String message) {
        ObjectNode status = JsonTrees.object().put("observedGeneration", generation);
        new StatusConditions(status, before, now).add("InForce", holds, reason, message);
        return status;
    }
}
