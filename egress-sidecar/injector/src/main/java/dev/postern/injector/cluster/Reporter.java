package dev.postern.injector.cluster;

import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.postern.injector.cluster.ClusterAccess.StoredPolicy;
import dev.postern.injector.layers.Layers;
import dev.postern.injector.layers.PodFacts;
import dev.postern.injector.layers.PodLayers;
import dev.postern.injector.pod.NamedPolicy;
import dev.postern.injector.pod.Names;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** Says what is in force: in each pod's condition and Events, in each policy's status, and in the metrics. */
final class Reporter {
    /** For this long a pod stays in force while a change is on its way, so that an edit trips no readiness gate. */
    static final Duration GRACE = Duration.ofSeconds(30);

    private final ClusterAccess cluster;
    private final Layers layers;

    /** By uid, for the pods that have started and have a change to confirm. */
    private Map<String, Instant> pendingSince = Map.of();

    Reporter(ClusterAccess cluster, Layers layers) {
        this.cluster = cluster;
        this.layers = layers;
    }

    /** Writes what has changed, and returns the metrics. */
    String report(Collection<CoveredPod> pods, Instant now) {
        FleetMetrics metrics = new FleetMetrics();
        Map<PolicyKey, NamedPolicy> named = new HashMap<>();
        Map<PolicyKey, List<PodReport>> covered = new HashMap<>();
        Map<String, Instant> pending = new HashMap<>();
        List<PodReport> all = new ArrayList<>();
        for (CoveredPod pod : pods) {
            PolicyKey key = pod.policy();
            NamedPolicy policy = key == null ? null : named.computeIfAbsent(key, cluster::cachedPolicy);
            PodReport report = PodReport.of(
                    pod,
                    policy,
                    layers.of(pod.facts(), policy),
                    cluster.confirmation(pod),
                    cluster.deliveries().shortfall(pod.recipient()));
            all.add(report);
            warn(report);
            metrics.count(pod.namespace(), publish(report, pending, now));
            if (key != null) {
                covered.computeIfAbsent(key, _ -> new ArrayList<>()).add(report);
            }
        }
        pendingSince = pending;
        cluster.reportLayers(all, now);

        Map<PolicyKey, List<String>> uncovered = new HashMap<>();
        for (BarePod pod : cluster.uncovered()) {
            metrics.count(pod.namespace(), PodState.UNCOVERED);
            uncovered
                    .computeIfAbsent(new PolicyKey(pod.namespace(), pod.policyName()), _ -> new ArrayList<>())
                    .add(pod.name());
        }
        for (StoredPolicy stored : cluster.policies()) {
            PolicyKey key = stored.key();
            List<PodReport> its = covered.getOrDefault(key, List.of());
            ObjectNode status =
                    PolicyStatus.of(stored, its, uncovered.getOrDefault(key, List.of()), breaches(stored, its), now);
            if (!status.equals(stored.status())) {
                Controller.attempt("write the status of " + key, () -> cluster.writeStatus(key, status));
            }
        }
        return metrics.text();
    }

    /** For a policy with no pod out of quarantine, those of a pod that has no label but the policy's. */
    private List<String> breaches(StoredPolicy stored, List<PodReport> pods) {
        List<PodLayers> all = pods.stream()
                .map(PodReport::layers)
                .filter(each -> !each.quarantined())
                .toList();
        if (all.isEmpty()) {
            PolicyKey key = stored.key();
            PodFacts plain = PodFacts.usual(key.namespace(), Map.of(Names.POLICY_LABEL, key.name()));
            return layers.of(plain, stored.policy()).breaches();
        }
        return all.stream()
                .flatMap(each -> each.breaches().stream())
                .distinct()
                .sorted()
                .toList();
    }

    /** Gives the pod its condition. One that has not started needs none: a readiness gate takes that for false. */
    private PodState publish(PodReport report, Map<String, Instant> pending, Instant now) {
        CoveredPod pod = report.pod();
        Optional<PodCondition> stored = cluster.condition(pod);
        PodCondition condition = report.condition();
        if (pod.address().isEmpty() && stored.isEmpty()) {
            return condition.state();
        }
        if (condition.state() == PodState.PENDING) {
            Instant since = pendingSince.getOrDefault(pod.uid(), now);
            pending.put(pod.uid(), since);
            if (now.isAfter(since.plus(GRACE))) {
                condition = PodCondition.of(
                        PodState.STALE, "The pod has not confirmed the latest change. Read the log of its sidecar.");
            } else if (stored.isEmpty() || !isForAnotherPolicy(stored.get(), pod.policy())) {
                return stored.orElse(condition).state();
            }
        }
        if (!stored.equals(Optional.of(condition))) {
            cluster.writeCondition(pod, condition);
        }
        return condition.state();
    }

    /** A claimed pod gets no grace: whoever claimed it waits for the new policy. */
    private static boolean isForAnotherPolicy(PodCondition stored, @Nullable PolicyKey wanted) {
        return stored.state() == PodState.IN_FORCE
                && !stored.equals(PodCondition.inForce(wanted == null ? null : wanted.name()));
    }

    private void warn(PodReport report) {
        CoveredPod pod = report.pod();
        NamedPolicy policy = report.policy();
        if (report.answer().progress() == Confirmation.Progress.REJECTED) {
            cluster.warn(pod, "PolicyRejected", "The " + report.answer().detail() + " Replace the pod.");
        }
        for (String lacking : report.layers().guardrail().lackingIn(pod.equipment(), false)) {
            cluster.warn(pod, "GuardrailNeedsNewPod", "The guardrail needs a new pod for " + lacking + ".");
        }
        if (!report.undelivered().isEmpty()) {
            cluster.warn(pod, PodState.CREDENTIAL_MISSING.label(), report.undelivered());
        }
        if (!report.layers().warnings().isEmpty()) {
            cluster.warn(pod, "LayersWithheld", String.join(" ", report.layers().warnings()));
        }
        if (report.layers().quarantined() && report.holdsLayers()) {
            cluster.warn(pod, "Quarantined", PodReport.QUARANTINED);
        }
        if (policy != null && pod.holds(policy.document())) {
            String reason = policy instanceof NamedPolicy.Missing ? "PolicyMissing" : "PolicyInvalid";
            policy.whyDenyAll().ifPresent(why -> cluster.warn(pod, reason, why));
            policy.whyNewPod(pod.equipment(), report.shortfall().delivered())
                    .ifPresent(why -> cluster.warn(pod, "NeedsNewPod", why));
            policy.whyExposed(pod.equipment()).ifPresent(why -> cluster.warn(pod, "CredentialExposed", why));
        }
    }
}
