package dev.postern.injector.cluster;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.postern.injector.cluster.ClusterAccess.StoredPolicy;
import dev.postern.injector.pod.JsonTrees;
import dev.postern.injector.pod.NamedPolicy;
import dev.postern.injector.pod.PodDocument;
import dev.postern.policy.parse.InvalidPolicyException;
import java.time.Duration;
import java.time.Instant;
import java.time.format.DateTimeParseException;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.function.Function;
import java.util.function.Predicate;

/** The status of one EgressPolicy, as a function of the policy and of what is known of its pods. */
public final class PolicyStatus {

    /** An injector that crashes cannot say so. Its statuses then show it by their age. */
    private static final Duration RENEWAL = Duration.ofSeconds(60);

    private static final Duration TRUSTED = Duration.ofSeconds(90);
    private static final String STOPPED = "InjectorDown";

    private final NamedPolicy policy;
    private final JsonNode before;
    private final Instant now;
    private final List<String> notes = new ArrayList<>();
    private final ObjectNode status = JsonTrees.object();
    private final StatusConditions conditions;

    private PolicyStatus(StoredPolicy stored, Instant now) {
        this.policy = stored.policy();
        this.before = stored.status();
        this.now = now.truncatedTo(ChronoUnit.SECONDS);
        this.conditions = new StatusConditions(status, before, now);
        status.put("observedGeneration", stored.generation());
    }

    /**
     * @param uncovered the names of the pods that should have this policy, but run without Postern
     * @param breaches the parts of the policy that a ceiling cuts down
     */
    static ObjectNode of(
            StoredPolicy stored, List<PodReport> pods, List<String> uncovered, List<String> breaches, Instant now) {
        return new PolicyStatus(stored, now).build(pods, uncovered, breaches);
    }

    /** The patch that an injector leaves behind when it stops. */
    static ObjectNode unattended(StoredPolicy stored, Instant now) {
        String message = "No injector watches this policy. Its pods keep the revision that they have.";
        PolicyStatus left = new PolicyStatus(stored, now);
        left.status.put("summary", "unknown").put("message", message);
        left.validity();
        left.conditions.add("InForce", "Unknown", STOPPED, message);
        return left.status;
    }

    /** Whether an injector keeps this stored status up to date. */
    public static boolean isAttended(JsonNode status, Instant now) {
        return !status.findValuesAsText("reason").contains(STOPPED)
                && checked(status).filter(now.minus(TRUSTED)::isBefore).isPresent();
    }

    private static Optional<Instant> checked(JsonNode status) {
        try {
            return Optional.of(Instant.parse(JsonTrees.text(status, "/checked")));
        } catch (DateTimeParseException never) {
            return Optional.empty();
        }
    }

    private ObjectNode build(List<PodReport> pods, List<String> uncovered, List<String> breaches) {
        boolean valid = validity();
        if (!uncovered.isEmpty()) {
            note(Collections.min(uncovered), uncovered.size(), BarePod.FIX);
        }
        int confirmed = (int) pods.stream()
                .filter(pod -> pod.is(Confirmation.Progress.CONFIRMED))
                .count();
        int rejected = report(
                pods,
                pod -> pod.is(Confirmation.Progress.REJECTED),
                pod -> pod.answer().detail() + " Replace the pod.");
        int unreachable = report(pods, pod -> pod.is(Confirmation.Progress.UNREACHABLE), PodReport::whyUnreachable);
        int needNewPod = report(
                pods,
                pod -> !pod.lacking().isEmpty(),
                pod -> "needs a new pod for " + String.join(", ", pod.lacking()) + ".");
        int withheld = report(
                pods,
                pod -> !pod.layers().warnings().isEmpty(),
                pod -> String.join(" ", pod.layers().warnings()));
        int undelivered = report(pods, pod -> !pod.undelivered().isEmpty(), PodReport::undelivered);
        int all = pods.size() + uncovered.size();
        boolean inForce = valid && confirmed == all && needNewPod == 0 && withheld == 0 && undelivered == 0;
        if (notes.isEmpty() && !inForce) {
            notes.add("Waiting for " + count(all - confirmed) + " to confirm.");
        }
        String cut = breaches.isEmpty() ? "" : "It is cut down to fit. " + String.join(" ", breaches);
        if (!cut.isEmpty()) {
            notes.add(cut);
        }
        status.put("pods", all)
                .put("confirmed", confirmed)
                .put("summary", confirmed + "/" + all)
                .put("uncovered", uncovered.size())
                .put("rejected", rejected)
                .put("unreachable", unreachable)
                .put("needNewPod", needNewPod)
                .put("message", message())
                .put(
                        "checked",
                        checked(before)
                                .filter(now.minus(RENEWAL)::isBefore)
                                .orElse(now)
                                .toString());
        String reason = inForce ? "Confirmed" : !valid ? "Invalid" : trouble(undelivered);
        // Not "Ready": Helm and Flux would wait for that, and one stuck sandbox would then fail a release.
        conditions.add("InForce", inForce, reason, message());
        conditions.add("WithinCeilings", cut.isEmpty(), cut.isEmpty() ? "Fits" : "CutDown", cut);
        return status;
    }

    private boolean validity() {
        boolean valid = policy instanceof NamedPolicy.Valid;
        if (!valid) {
            notes.addAll(policy.problems());
            notes.add("Running pods keep the last valid revision, and new ones are denied everything.");
        }
        status.put("valid", valid)
                .put("revision", valid ? policy.document().revision() : "")
                .put("mode", valid ? mode() : "");
        conditions.add("Valid", valid, valid ? "Parsed" : "Invalid", message());
        return valid;
    }

    /** As the parser reads it, so {@code mode: Audit} is {@code audit}. It is parsed once for each revision. */
    private String mode() {
        String known = JsonTrees.text(before, "/mode");
        if (!known.isEmpty()
                && JsonTrees.text(before, "/revision").equals(policy.document().revision())) {
            return known;
        }
        try {
            return PodDocument.parse(policy.name(), policy.document().text())
                    .mode()
                    .name()
                    .toLowerCase(Locale.ROOT);
        } catch (InvalidPolicyException outOfMemory) {
            return "";
        }
    }

    private String trouble(int undelivered) {
        if (status.path("uncovered").asInt() > 0) {
            return PodState.UNCOVERED.label();
        }
        if (status.path("needNewPod").asInt() > 0) {
            return PodState.NEEDS_NEW_POD.label();
        }
        if (undelivered > 0) {
            return PodState.CREDENTIAL_MISSING.label();
        }
        return status.path("rejected").asInt() > 0 ? PodState.REJECTED.label() : "Waiting";
    }

    private int report(List<PodReport> pods, Predicate<PodReport> affected, Function<PodReport, String> trouble) {
        List<PodReport> matching = pods.stream().filter(affected).toList();
        matching.stream()
                .min(Comparator.comparing(report -> report.pod().name()))
                .ifPresent(first -> note(first.pod().name(), matching.size(), trouble.apply(first)));
        return matching.size();
    }

    private void note(String firstPod, int pods, String trouble) {
        notes.add("Pod " + firstPod + (pods > 1 ? " and " + (pods - 1) + " more" : "") + ": " + trouble);
    }

    private String message() {
        return StatusConditions.shortened(String.join(" ", notes));
    }

    private static String count(int pods) {
        return pods + (pods == 1 ? " pod" : " pods");
    }
}
