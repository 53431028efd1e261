package dev.postern.injector.layers;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.postern.injector.pod.JsonTrees;
import dev.postern.injector.pod.NamedPolicy;
import dev.postern.policy.Policy;
import dev.postern.policy.Rule;
import dev.postern.policy.parse.InvalidPolicyException;
import dev.postern.policy.parse.Parsed;
import dev.postern.policy.parse.PolicyParser;
import dev.postern.policy.parse.Printable;
import java.time.Instant;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Collectors;

/**
 * An EgressGrant, ready to go into its pod.
 *
 * @param written its spec as it is stored
 * @param spec what the pod gets: the rules, the end and the reason
 * @param rules those of {@code spec}; none if the grant is invalid
 * @param used the Services that it was made from
 */
public record Grant(
        String namespace,
        String name,
        JsonNode written,
        JsonNode spec,
        Policy rules,
        Instant ends,
        List<String> problems,
        List<String> warnings,
        Map<String, JsonNode> used) {
    public static final String KIND = "EgressGrant";

    /** Admission writes these two. */
    public static final String POD_UID = "podUID";

    public static final String REQUESTED_BY = "requestedBy";

    private static final int MAX_BYTES = 8 * 1024;

    public static Grant compile(String namespace, String name, JsonNode written, Services services) {
        Map<String, JsonNode> used = Map.of();
        List<String> problems;
        try {
            Instant ends = parse(name, written)
                    .policy()
                    .expiries()
                    .max(Comparator.naturalOrder())
                    .orElse(Instant.MIN);
            Services.Expanded expanded = services.expand(written);
            used = expanded.used();
            Parsed parsed = parse(name, expanded.spec());
            JsonNode spec = ((ObjectNode) expanded.spec()).retain("allow", "expires", "reason");
            List<String> warnings = expanded.warningsAfter(NamedPolicy.describe(parsed.warnings()));
            if (spec.toString().getBytes(UTF_8).length > MAX_BYTES) {
                problems = List.of("The grant has more than " + MAX_BYTES + " bytes. Put so many rules in a policy.");
            } else if (ends.equals(Instant.MIN)) {
                problems = List.of("The grant allows nothing. List its rules under allow.");
            } else {
                return new Grant(namespace, name, written, spec, parsed.policy(), ends, List.of(), warnings, used);
            }
        } catch (InvalidPolicyException invalid) {
            problems = NamedPolicy.describe(invalid.problems());
        }
        return new Grant(
                namespace, name, written, JsonTrees.object(), Policy.EMPTY, Instant.MIN, problems, List.of(), used);
    }

    private static Parsed parse(String name, JsonNode spec) throws InvalidPolicyException {
        return PolicyParser.parseGrant(KIND + " " + name, Guardrail.manifest(KIND, spec));
    }

    public String label() {
        return KIND + " " + name;
    }

    public String pod() {
        return written.path("pod").asText().strip();
    }

    /** Empty if the grant was stored without admission. It is then for no pod. */
    public String podUid() {
        return written.path(POD_UID).asText("");
    }

    public boolean isFor(PodFacts pod, Instant now) {
        return now.isBefore(ends)
                && !pod.uid().isEmpty()
                && pod.uid().equals(podUid())
                && pod.namespace().equals(namespace);
    }

    /** Who asked for what, until when and why. */
    public String record() {
        String reason = Printable.of(written.path("reason").asText("").strip());
        String labels = rules.allow().stream().map(Rule::label).distinct().collect(Collectors.joining(", "));
        return "%s asked for %s, until %s. Reason: %s. Rules: %s"
                .formatted(
                        Printable.of(Objects.requireNonNullElse(
                                written.path(REQUESTED_BY).textValue(), "Someone")),
                        label(),
                        ends,
                        reason.isEmpty() ? "none given" : reason,
                        labels);
    }
}
