package dev.postern.injector.webhook;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.postern.injector.layers.PodFacts;
import dev.postern.injector.layers.PodLayers;
import dev.postern.injector.pod.Injection;
import dev.postern.injector.pod.JsonTrees;
import dev.postern.injector.pod.NamedPolicy;
import dev.postern.injector.pod.Names;
import dev.postern.injector.pod.PodEquipment;
import dev.postern.injector.pod.PodJson;
import dev.postern.injector.pod.PodRules;
import dev.postern.injector.pod.Scope;
import dev.postern.injector.pod.SidecarIdentity;
import dev.postern.injector.pod.SidecarSettings;
import dev.postern.injector.pod.UpdateRules;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** Answers the {@code request} of an AdmissionReview. It changes nothing in the cluster, so dry runs need no care. */
public final class AdmissionHandler {
    private static final String EPHEMERAL = "ephemeralcontainers";

    private final SidecarSettings settings;
    private final Cluster cluster;

    public AdmissionHandler(SidecarSettings settings, Cluster cluster) {
        this.settings = settings;
        this.cluster = cluster;
    }

    AdmissionAnswer mutate(JsonNode request, Scope scope) {
        PodJson pod = pod(request, "object");
        if (JsonTrees.text(request, "/subResource").equals(EPHEMERAL)) {
            PodJson old = pod(request, "oldObject");
            return old.isInjected()
                    ? AdmissionAnswer.patched(pod, Injection.ofEphemeral(pod, old), List.of())
                    : AdmissionAnswer.ALLOW;
        }
        Optional<String> sidecar = scope.sidecarOf(pod);
        if (sidecar.isEmpty()) {
            return AdmissionAnswer.judged(
                    List.of(),
                    List.of("The pod's egress is not filtered: it has no egress container and no " + Names.POLICY_LABEL
                            + " label."));
        }
        List<String> problems = PodRules.beforeInjection(pod, sidecar.get());
        if (!problems.isEmpty()) {
            return AdmissionAnswer.judged(problems, List.of());
        }
        String namespace = JsonTrees.text(request, "/namespace");
        List<String> warnings = new ArrayList<>();
        NamedPolicy policy = sidecar.get().equals(Names.SIDECAR) ? policyOf(namespace, pod, warnings) : null;
        Injection injection;
        if (policy != null && scope.givesGate(pod)) {
            injection = Injection.ofGated(pod, policy.document(), settings);
        } else if (policy != null) {
            injection = Injection.of(pod, policy.document(), settings.withControllerPin(cluster.controllerPin()));
        } else {
            injection = Injection.ofOpenSandbox(pod, settings.withControllerPin(cluster.controllerPin()));
        }
        warnings.addAll(injection.warnings());
        injection.pod().json().withObject("/metadata/labels").put(Names.SIDECAR_LABEL, sidecar.get());
        addLayers(namespace, injection.pod(), policy, warnings);
        cluster.seal().apply(namespace, injection.pod());
        return AdmissionAnswer.patched(pod, injection.pod(), warnings);
    }

    /** The chart has the API server call this straight after {@link #mutate}, with no other webhook between the two. */
    AdmissionAnswer sealDefaults(JsonNode request) {
        PodJson pod = pod(request, "object");
        PodJson sealed = pod.copy();
        cluster.seal().extendToDefaults(JsonTrees.text(request, "/namespace"), sealed);
        return AdmissionAnswer.patched(pod, sealed, List.of());
    }

    AdmissionAnswer validate(JsonNode request, Scope scope) {
        String namespace = JsonTrees.text(request, "/namespace");
        PodJson pod = pod(request, "object");
        if (JsonTrees.text(request, "/kind/kind").equals("Binding")) {
            return AdmissionAnswer.judged(UpdateRules.checkBinding(pod), List.of());
        }
        if (JsonTrees.text(request, "/operation").equals("CREATE")) {
            return scope.sidecarOf(pod)
                    .map(sidecar -> validateNew(namespace, pod, sidecar))
                    .orElse(AdmissionAnswer.ALLOW);
        }
        PodJson old = pod(request, "oldObject");
        if (!JsonTrees.text(request, "/subResource").equals(EPHEMERAL)) {
            return validateChange(namespace, pod, old, scope);
        }
        String sidecar = old.label(Names.SIDECAR_LABEL);
        if (sidecar == null) {
            return AdmissionAnswer.ALLOW;
        }
        String handler = pod.isBehindGate() ? runtimeHandler(pod) : "";
        return AdmissionAnswer.judged(rules(namespace, pod, sidecar).checkEphemeral(pod, old, handler), List.of());
    }

    AdmissionAnswer validatePolicy(JsonNode request) {
        return new LayerAdmission(cluster, settings.audiences()).validate(request);
    }

    AdmissionAnswer bindGrant(JsonNode request) {
        return new LayerAdmission(cluster, settings.audiences()).bindGrant(request);
    }

    /** Puts all the pod's layers in place of the chart's guardrail, so that they hold from its first packet. */
    private void addLayers(String namespace, PodJson pod, @Nullable NamedPolicy policy, List<String> warnings) {
        PodLayers layers = cluster.layers().of(PodFacts.ofNew(namespace, pod), policy);
        if (!cluster.layers().isPlain(layers)) {
            pod.json()
                    .withObject("/metadata/annotations")
                    .put(Names.GUARDRAIL_ANNOTATION, layers.guardrail().text());
        }
        warnings.addAll(layers.warnings());
        layers.breaches().stream().limit(5).forEach(breach -> warnings.add("The policy is cut down. " + breach));
        if (layers.quarantined()) {
            warnings.add("The pod starts in quarantine, and can reach nothing.");
        }
    }

    private AdmissionAnswer validateNew(String namespace, PodJson pod, String sidecar) {
        List<String> problems = new ArrayList<>(rules(namespace, pod, sidecar).check(pod, runtimeHandler(pod)));
        if (!sidecar.equals(pod.label(Names.SIDECAR_LABEL)) || !cluster.seal().holds(namespace, pod)) {
            problems.add("The egress sidecar is missing, is not the first init container, or was altered after"
                    + " injection, in its container, volumes, labels or annotations. Check that Postern's"
                    + " MutatingWebhookConfiguration exists, and make other mutating webhooks leave the container "
                    + sidecar + " alone.");
        }
        return AdmissionAnswer.judged(problems, List.of());
    }

    private String runtimeHandler(PodJson pod) {
        String runtimeClass = JsonTrees.text(pod.json(), "/spec/runtimeClassName");
        return runtimeClass.isEmpty() ? "" : cluster.runtimeHandler(runtimeClass);
    }

    private AdmissionAnswer validateChange(String namespace, PodJson pod, PodJson old, Scope scope) {
        List<String> problems = UpdateRules.check(pod, old, scope);
        List<String> warnings = new ArrayList<>();
        if (problems.isEmpty() && old.isInjected() && !pod.policyName().equals(old.policyName())) {
            // Whether the controller may read a Secret is known only once it has tried. The pod's condition then says.
            boolean delivered =
                    pod.isBehindGate() || !SidecarIdentity.pinIn(pod).isEmpty();
            policyOf(namespace, pod, warnings)
                    .whyNewPod(PodEquipment.of(pod), delivered)
                    .ifPresent(warnings::add);
        }
        return AdmissionAnswer.judged(problems, warnings);
    }

    private NamedPolicy policyOf(String namespace, PodJson pod, List<String> warnings) {
        NamedPolicy policy = cluster.policy(namespace, pod.policyName());
        policy.whyDenyAll().ifPresent(warnings::add);
        return policy;
    }

    private PodRules rules(String namespace, PodJson pod, String sidecar) {
        Set<String> secrets = new HashSet<>(cluster.credentialSecrets(namespace));
        // This replica may not have heard yet of the policy that another one injected.
        secrets.addAll(PodEquipment.of(pod).secrets());
        if (!settings.upstreamProxySecret().isEmpty()) {
            secrets.add(settings.upstreamProxySecret());
        }
        return new PodRules(sidecar, secrets);
    }

    private static PodJson pod(JsonNode request, String field) {
        if (request.get(field) instanceof ObjectNode object) {
            return new PodJson(object);
        }
        throw new IllegalArgumentException("the request has no " + field);
    }
}
