package dev.postern.injector.cluster;

import dev.postern.injector.delivery.Shortfall;
import dev.postern.injector.layers.Layers;
import dev.postern.injector.layers.PodLayers;
import dev.postern.injector.pod.NamedPolicy;
import dev.postern.injector.pod.Names;
import dev.postern.injector.pod.PodDocument;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * What is known of one covered pod at one moment.
 *
 * @param policy null if it comes from OpenSandbox
 * @param current whether the answer is about the documents that the pod should have now
 * @param lacking the parts of those that only a new pod can be given
 */
record PodReport(
        CoveredPod pod,
        @Nullable NamedPolicy policy,
        PodLayers layers,
        Confirmation answer,
        boolean current,
        List<String> lacking,
        Shortfall shortfall) {
    private static final String UNREACHABLE = "the sidecar does not answer the injector on port " + Names.STATUS_PORT
            + ". Check the pod and its NetworkPolicy.";

    static final String QUARANTINED =
            "The pod can reach nothing while it or its namespace has the label " + Layers.QUARANTINE_LABEL + ".";

    static PodReport of(
            CoveredPod pod, @Nullable NamedPolicy policy, PodLayers layers, Confirmation answer, Shortfall shortfall) {
        PodDocument guardrail = layers.guardrail();
        List<String> lacking = new ArrayList<>();
        if (policy != null) {
            lacking.addAll(policy.document().lackingIn(pod.equipment(), shortfall.delivered()));
        }
        guardrail.lackingIn(pod.equipment(), false).forEach(part -> lacking.add("the guardrail's " + part));
        boolean current = pod.holdsGuardrail(guardrail)
                && (policy == null
                        || (policy instanceof NamedPolicy.Valid
                                && pod.holds(layers.policy(policy).document())));
        return new PodReport(pod, policy, layers, answer, current, lacking, shortfall);
    }

    boolean is(Confirmation.Progress progress) {
        return current && answer.progress() == progress;
    }

    /** Whether the pod has confirmed its layers, whatever the state of its policy. */
    boolean holdsLayers() {
        return pod.holdsGuardrail(layers.guardrail()) && answer.progress() == Confirmation.Progress.CONFIRMED;
    }

    String whyUnreachable() {
        return pod.recipient().behindGate()
                ? "the agent of node " + pod.recipient().node() + " is not connected to the injector. Read its log."
                : UNREACHABLE;
    }

    /** Why credentials of its policy do not reach the pod; empty if they all do. */
    String undelivered() {
        return String.join(" ", shortfall.causes());
    }

    PodCondition condition() {
        if (answer.progress() == Confirmation.Progress.UNREACHABLE) {
            return PodCondition.of(PodState.UNREACHABLE, "Nothing is known, since " + whyUnreachable());
        }
        if (layers.quarantined() && holdsLayers()) {
            return PodCondition.of(PodState.QUARANTINED, QUARANTINED);
        }
        if (policy instanceof NamedPolicy.Missing) {
            return PodCondition.of(PodState.POLICY_MISSING, policy.whyDenyAll().orElseThrow());
        }
        if (policy instanceof NamedPolicy.Invalid) {
            return PodCondition.of(
                    PodState.POLICY_INVALID,
                    "EgressPolicy " + policy.name() + " is invalid, and its status says why. The pod has its last valid"
                            + " revision, or else is denied everything.");
        }
        if (is(Confirmation.Progress.REJECTED)) {
            return PodCondition.of(PodState.REJECTED, "The " + answer.detail() + " Replace the pod.");
        }
        if (!is(Confirmation.Progress.CONFIRMED)) {
            return PodCondition.of(PodState.PENDING, "Waiting for the pod to confirm its policy.");
        }
        if (!layers.warnings().isEmpty()) {
            return PodCondition.of(
                    pod.equipment().olderSidecar() ? PodState.NEEDS_NEW_POD : PodState.POLICY_INVALID,
                    String.join(" ", layers.warnings()));
        }
        if (!lacking.isEmpty()) {
            return PodCondition.of(
                    PodState.NEEDS_NEW_POD,
                    "It needs a new pod for " + String.join(", ", lacking) + "."
                            + (undelivered().isEmpty() ? "" : " " + undelivered()));
        }
        if (!undelivered().isEmpty()) {
            return PodCondition.of(PodState.CREDENTIAL_MISSING, undelivered());
        }
        return PodCondition.inForce(policy == null ? null : policy.name());
    }
}
