package dev.postern.injector.webhook;

import static dev.postern.injector.webhook.AdmissionAnswer.refuse;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.postern.injector.layers.Grant;
import dev.postern.injector.layers.Guardrail;
import dev.postern.injector.layers.Layers;
import dev.postern.injector.layers.PodFacts;
import dev.postern.injector.layers.Services;
import dev.postern.injector.pod.JsonTrees;
import dev.postern.injector.pod.NamedPolicy;
import dev.postern.injector.pod.Names;
import dev.postern.injector.pod.PodJson;
import dev.postern.policy.LabelSelector;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;

/** Judges EgressPolicies, ClusterEgressPolicies and EgressGrants, and binds a new grant to its pod and its author. */
record LayerAdmission(Cluster cluster, Set<String> audiences) {
    AdmissionAnswer validate(JsonNode request) {
        String name = JsonTrees.text(request, "/object/metadata/name");
        JsonNode spec = request.at("/object/spec");
        return switch (JsonTrees.text(request, "/kind/kind")) {
            case Guardrail.KIND -> {
                Guardrail guardrail = Guardrail.compile(name, spec, services());
                yield AdmissionAnswer.judged(guardrail.problems(), guardrail.warnings());
            }
            case Grant.KIND -> validateGrant(request, name, spec);
            default -> validatePolicy(JsonTrees.text(request, "/namespace"), name, spec);
        };
    }

    /** A ceiling that is only for some of the pods that may use the policy gives a warning, not a refusal. */
    private AdmissionAnswer validatePolicy(String namespace, String name, JsonNode spec) {
        NamedPolicy policy = services().compile(name, spec).policy();
        if (!policy.problems().isEmpty()) {
            return AdmissionAnswer.judged(policy.problems(), List.of());
        }
        if (!policy.unlistedAudiences(audiences).isEmpty()) {
            return AdmissionAnswer.judged(policy.unlistedAudiences(audiences), List.of());
        }
        Layers layers = cluster.layers();
        Map<String, String> labels = layers.source().namespaceLabels(namespace);
        List<Guardrail> possible = layers.source().guardrails().stream()
                .filter(guardrail -> guardrail.namespaces().selects(labels))
                .filter(guardrail ->
                        !isAboutPolicy(guardrail.pods()) || labelsOfPods(name).anyMatch(guardrail.pods()::selects))
                .toList();
        List<Guardrail> certain = possible.stream()
                .filter(guardrail -> isAboutPolicy(guardrail.pods()))
                .filter(guardrail -> labelsOfPods(name).allMatch(guardrail.pods()::selects))
                .toList();
        List<String> problems = layers.breaches(policy, certain);
        List<String> warnings = new ArrayList<>(policy.warnings());
        layers.breaches(policy, possible).stream()
                .filter(breach -> !problems.contains(breach))
                .forEach(breach -> warnings.add("In some pods this will be cut down. " + breach));
        return AdmissionAnswer.judged(problems, warnings);
    }

    /** Whether the selector looks at nothing but the label that names a pod's policy. */
    private static boolean isAboutPolicy(LabelSelector pods) {
        return pods.requirements().stream().allMatch(each -> each.key().equals(Names.POLICY_LABEL));
    }

    private static Stream<Map<String, String>> labelsOfPods(String policy) {
        Map<String, String> labelled = Map.of(Names.POLICY_LABEL, policy);
        return policy.equals(Names.DEFAULT_POLICY) ? Stream.of(labelled, Map.of()) : Stream.of(labelled);
    }

    /** It only writes. {@link #validate} then checks the result, which another webhook could have changed. */
    AdmissionAnswer bindGrant(JsonNode request) {
        if (!(request.get("object") instanceof ObjectNode written)
                || !written.path("spec").isObject()) {
            return AdmissionAnswer.ALLOW;
        }
        ObjectNode grant = written.deepCopy();
        ObjectNode spec = grant.withObjectProperty("spec");
        spec.put(Grant.REQUESTED_BY, JsonTrees.text(request, "/userInfo/username"));
        podOf(request).ifPresent(pod -> {
            String uid = JsonTrees.text(pod.json(), "/metadata/uid");
            // A grant that names a uid, such as one from a backup, must not move to a later pod of the same name.
            if (!spec.hasNonNull(Grant.POD_UID)) {
                spec.put(Grant.POD_UID, uid);
            }
            if (grant.at("/metadata/ownerReferences").isEmpty()) {
                grant.withArray("/metadata/ownerReferences")
                        .addObject()
                        .put("apiVersion", "v1")
                        .put("kind", "Pod")
                        .put("name", JsonTrees.text(pod.json(), "/metadata/name"))
                        .put("uid", uid);
            }
        });
        return AdmissionAnswer.patched(new PodJson(written), new PodJson(grant), List.of());
    }

    private AdmissionAnswer validateGrant(JsonNode request, String name, JsonNode spec) {
        if (!JsonTrees.text(request, "/operation").equals("CREATE")) {
            return spec.equals(request.at("/oldObject/spec"))
                    ? AdmissionAnswer.ALLOW
                    : refuse("A grant is a record of what someone asked for, and cannot change. Create another one.");
        }
        String namespace = JsonTrees.text(request, "/namespace");
        Grant grant = Grant.compile(namespace, name, spec, services());
        if (!grant.problems().isEmpty()) {
            return AdmissionAnswer.judged(grant.problems(), List.of());
        }
        PodJson pod = podOf(request).orElse(null);
        if (pod == null) {
            return refuse(
                    "There is no pod " + grant.pod() + " in " + namespace + ". A grant is for a pod that exists.");
        }
        PodFacts facts = PodFacts.of(namespace, pod);
        Layers layers = cluster.layers();
        if (!pod.isInjected()) {
            return refuse("Postern does not cover the pod " + grant.pod() + ", so there is nothing to grant.");
        }
        if (facts.olderSidecar()) {
            return refuse("The pod's sidecar is too old to end a grant by itself. Replace the pod.");
        }
        if (!grant.podUid().equals(facts.uid())) {
            return refuse("The grant's podUID is not that of the pod " + grant.pod() + ". Leave podUID out.");
        }
        if (!spec.path(Grant.REQUESTED_BY).asText("").equals(JsonTrees.text(request, "/userInfo/username"))) {
            return refuse("The grant's requestedBy is not the user who sent it. Check that Postern's"
                    + " MutatingWebhookConfiguration exists, and make other webhooks leave that field alone.");
        }
        if (!layers.now().isBefore(grant.ends())) {
            return refuse("The grant ended at " + grant.ends() + ". Give it a time in the future.");
        }
        return AdmissionAnswer.judged(layers.breaches(grant, facts), grant.warnings());
    }

    private Optional<PodJson> podOf(JsonNode request) {
        String name = JsonTrees.text(request, "/object/spec/pod").strip();
        return name.matches("[a-z0-9][a-z0-9.-]{0,252}")
                ? cluster.pod(JsonTrees.text(request, "/namespace"), name)
                : Optional.empty();
    }

    private Services services() {
        return cluster.layers().source().services();
    }
}
