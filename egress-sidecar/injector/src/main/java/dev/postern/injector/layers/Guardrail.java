package dev.postern.injector.layers;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.postern.injector.pod.JsonTrees;
import dev.postern.injector.pod.NamedPolicy;
import dev.postern.injector.pod.Names;
import dev.postern.injector.pod.PodDocument;
import dev.postern.policy.Address;
import dev.postern.policy.LabelSelector;
import dev.postern.policy.parse.ClusterPolicy;
import dev.postern.policy.parse.InvalidPolicyException;
import dev.postern.policy.parse.PolicyParser;
import java.util.List;
import java.util.Map;

/**
 * A ClusterEgressPolicy, ready to go into pods. An invalid one may be the one that holds them in, so it closes every
 * pod that it selects, and all pods if its selectors cannot be read either.
 *
 * @param label how verdicts and messages name it
 * @param spec without selectors, and with plain rules for its Services
 * @param used the Services that it was made from
 */
public record Guardrail(
        String label,
        LabelSelector namespaces,
        LabelSelector pods,
        JsonNode spec,
        String revision,
        List<String> problems,
        List<String> warnings,
        Map<String, JsonNode> used) {
    public static final String KIND = "ClusterEgressPolicy";

    static final int MAX_BYTES = 128 * 1024;
    public static final List<String> SELECTORS = List.of("namespaceSelector", "podSelector");

    public static Guardrail compile(String name, JsonNode spec, Services services) {
        String label = KIND + " " + name;
        Map<String, JsonNode> used = Map.of();
        try {
            parse(spec);
            Services.Expanded expanded = services.expand(spec.isObject() ? spec : JsonTrees.object());
            used = expanded.used();
            ClusterPolicy valid = parse(expanded.spec());
            JsonNode layer = ((ObjectNode) expanded.spec()).remove(SELECTORS);
            int bytes = layer.toString().getBytes(UTF_8).length;
            if (bytes > MAX_BYTES) {
                String problem = "The policy is too large: %d bytes, of at most %d. Use wildcards and ranges."
                        .formatted(bytes, MAX_BYTES);
                return invalid(label, spec, List.of(problem), used);
            }
            List<String> warnings =
                    expanded.warningsAfter(NamedPolicy.describe(valid.parsed().warnings()));
            return new Guardrail(
                    label, valid.namespaces(), valid.pods(), layer, revisionOf(layer), List.of(), warnings, used);
        } catch (InvalidPolicyException invalid) {
            return invalid(label, spec, NamedPolicy.describe(invalid.problems()), used);
        }
    }

    /** A layer for every pod, from a spec that is known to be valid. */
    static Guardrail of(String label, JsonNode spec) {
        return new Guardrail(
                label, LabelSelector.ALL, LabelSelector.ALL, spec, revisionOf(spec), List.of(), List.of(), Map.of());
    }

    static Guardrail denying(String label, List<Address> addresses) {
        ObjectNode spec = JsonTrees.object();
        addresses.forEach(address -> spec.withArrayProperty("deny").add(address.toString()));
        return of(label, spec);
    }

    /** The spec of a guardrail under which nothing can be reached or looked up. */
    static ObjectNode closing() {
        ObjectNode spec = JsonTrees.object();
        spec.putArray("deny").add("0.0.0.0/0").add("::/0");
        return spec;
    }

    private static Guardrail invalid(String label, JsonNode spec, List<String> problems, Map<String, JsonNode> used) {
        LabelSelector namespaces = LabelSelector.ALL;
        LabelSelector pods = LabelSelector.ALL;
        try {
            if (spec instanceof ObjectNode fields) {
                ClusterPolicy selectors = parse(fields.deepCopy().retain(SELECTORS));
                namespaces = selectors.namespaces();
                pods = selectors.pods();
            }
        } catch (InvalidPolicyException unreadable) {
            // It stays a policy for all pods, and its problems already say why.
        }
        JsonNode closing = closing();
        return new Guardrail(
                label + " (invalid)", namespaces, pods, closing, revisionOf(closing), problems, List.of(), used);
    }

    private static ClusterPolicy parse(JsonNode spec) throws InvalidPolicyException {
        return PolicyParser.parseClusterPolicy(KIND, manifest(KIND, spec));
    }

    static byte[] manifest(String kind, JsonNode spec) {
        return JsonTrees.object()
                .put("apiVersion", Names.API_VERSION)
                .put("kind", kind)
                .set("spec", spec.isMissingNode() ? null : spec)
                .toString()
                .getBytes(UTF_8);
    }

    private static String revisionOf(JsonNode spec) {
        return PodDocument.revisionOf(spec.toString());
    }

    public boolean selects(Map<String, String> namespaceLabels, Map<String, String> podLabels) {
        return namespaces.selects(namespaceLabels) && pods.selects(podLabels);
    }
}
