package dev.postern.cli.kubernetes;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.postern.cli.options.UsageException;
import dev.postern.injector.cluster.BarePod;
import dev.postern.injector.cluster.PolicyStatus;
import dev.postern.injector.pod.JsonTrees;
import dev.postern.injector.pod.Names;
import dev.postern.injector.pod.PodJson;
import io.fabric8.kubernetes.api.model.Pod;
import io.fabric8.kubernetes.client.KubernetesClient;
import java.net.URLEncoder;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** The pods that should be covered, and what keeps their policies from being in force. */
final class FleetView {
    final List<PodRow> pods = new ArrayList<>();
    /** What is wrong beyond any one pod. */
    final List<String> problems = new ArrayList<>();

    private final KubernetesClient client;
    private final Map<String, String> injectLabels = new HashMap<>();
    private final Map<String, String> policyModes = new HashMap<>();

    /** By policy. Each is dropped once a row says the same. */
    private final Map<String, String> uncoveredNotes = new HashMap<>();

    private boolean attended;

    /** A null namespace means all of them. */
    FleetView(KubernetesClient client, @Nullable String namespace) {
        this.client = client;
        String scope = namespace == null ? "" : "/namespaces/" + namespace;
        if (namespace == null) {
            list("namespaces", "/api/v1/namespaces?", this::addNamespace);
        } else {
            addNamespace(get("namespace " + namespace, "/api/v1" + scope));
        }
        list("EgressPolicies", "/apis/" + Names.API_VERSION + scope + "/egresspolicies?", this::addPolicy);
        list(
                "pods",
                "/api/v1" + scope + "/pods?fieldSelector=status.phase!%3DSucceeded,status.phase!%3DFailed&",
                this::addPod);
        problems.addAll(uncoveredNotes.values());
        if (!policyModes.isEmpty() && !attended) {
            problems.clear();
            problems.add("No injector has checked the policies lately. Running pods keep the policy that they have, and"
                    + " new covered pods are refused. Look at the injector's Deployment.");
            pods.replaceAll(PodRow::unknown);
        }
    }

    boolean isInForce() {
        return problems.isEmpty() && pods.stream().allMatch(PodRow::inForce);
    }

    /** Either enforce or audit; empty if the pod's policy is not known. */
    String policyMode(PodRow pod) {
        return policyModes.getOrDefault(pod.namespace() + "/" + pod.policy(), "");
    }

    private void addNamespace(JsonNode namespace) {
        injectLabels.put(
                JsonTrees.text(namespace, "/metadata/name"),
                namespace.at("/metadata/labels").path(BarePod.NAMESPACE_LABEL).asText());
    }

    /** A pod's condition stays true for a while after an edit, so the policy's status has to say that one is under way. */
    private void addPolicy(JsonNode policy) {
        String key = JsonTrees.text(policy, "/metadata/namespace") + "/" + JsonTrees.text(policy, "/metadata/name");
        JsonNode status = policy.path("status");
        String message = "EgressPolicy " + key + ": " + status.path("message").asText();
        attended |= PolicyStatus.isAttended(status, Instant.now());
        policyModes.put(key, status.path("mode").asText());
        if (status.path("observedGeneration").asLong()
                != policy.at("/metadata/generation").asLong()) {
            problems.add("EgressPolicy " + key + ": The injector has not seen its latest change yet.");
        } else if (!status.path("valid").asBoolean()
                || status.path("confirmed").asInt() + status.path("uncovered").asInt()
                        < status.path("pods").asInt()) {
            problems.add(message);
        } else if (status.path("uncovered").asInt() > 0) {
            uncoveredNotes.put(key, message);
        }
    }

    private void addPod(ObjectNode json) {
        PodJson pod = new PodJson(json);
        if (pod.isInjected()) {
            pods.add(PodRow.covered(pod));
            return;
        }
        BarePod bare = BarePod.of(client.getKubernetesSerialization().convertValue(json, Pod.class));
        if (bare.shouldBeCovered(injectLabels.get(bare.namespace()))) {
            pods.add(PodRow.uncovered(bare));
            uncoveredNotes.remove(bare.namespace() + "/" + bare.policyName());
        }
    }

    /** In pages, since every covered pod carries its policy. */
    private void list(String what, String uri, Consumer<ObjectNode> items) {
        String next = "";
        do {
            JsonNode page = get(what, uri + "limit=200&continue=" + URLEncoder.encode(next, StandardCharsets.UTF_8));
            JsonTrees.objects(page.path("items")).forEach(items);
            next = JsonTrees.text(page, "/metadata/continue");
        } while (!next.isEmpty());
    }

    private JsonNode get(String what, String uri) {
        String body = KubeOptions.attempt("read " + what, () -> client.raw(uri));
        if (body == null) {
            throw new UsageException("The cluster has no " + what + ". Check the name, the context, and that Postern's"
                    + " chart is installed.");
        }
        return client.getKubernetesSerialization().unmarshal(body, JsonNode.class);
    }
}
