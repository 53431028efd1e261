package dev.postern.injector.pod;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import dev.postern.policy.Credential;
import dev.postern.policy.Decider;
import dev.postern.policy.Policy;
import dev.postern.policy.Rule;
import dev.postern.policy.Surroundings;
import dev.postern.policy.parse.InvalidPolicyException;
import dev.postern.policy.parse.Parsed;
import dev.postern.policy.parse.PolicyParser;
import dev.postern.policy.parse.Problem;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.SortedSet;
import java.util.TreeSet;
import java.util.stream.Stream;

/** The result of looking up an EgressPolicy by name: it is valid, invalid or missing. */
public sealed interface NamedPolicy {
    String name();

    /** What a pod gets when it first asks for this name. */
    default PodDocument document() {
        return PodDocument.denyAll(name());
    }

    /** The Secrets that no workload may read. */
    default Set<String> secrets() {
        return document().secrets();
    }

    /** Says which credential the workload can read itself. Only a pod created before the rule can do that. */
    default Optional<String> whyExposed(PodEquipment pod) {
        return secrets().stream()
                .filter(pod.workloadSecrets()::contains)
                .min(String::compareTo)
                .map(secret -> "The workload reads Secret " + secret + ", which EgressPolicy " + name()
                        + " holds as a credential. Replace the pod, and rotate the secret.");
    }

    default List<String> problems() {
        return List.of();
    }

    default List<String> warnings() {
        return List.of();
    }

    default Optional<String> whyDenyAll() {
        return switch (this) {
            case Valid _ -> Optional.empty();
            case Invalid _ ->
                Optional.of("EgressPolicy " + name() + " is invalid, so all egress is denied. Its status says why.");
            case Missing _ ->
                Optional.of("EgressPolicy " + name() + " does not exist in this namespace, so all egress is denied"
                        + " until you create it.");
        };
    }

    default Optional<String> whyNewPod(PodEquipment pod, boolean delivered) {
        return Optional.of(document().lackingIn(pod, delivered))
                .filter(lacking -> !lacking.isEmpty())
                .map(lacking -> "EgressPolicy " + name() + " needs a new pod for " + String.join(", ", lacking) + ".");
    }

    /** Says which tokens the policy asks for that the platform does not give out. */
    default List<String> unlistedAudiences(Set<String> listed) {
        return document().audiences().stream()
                .filter(audience -> !listed.contains(audience))
                .map(NamedPolicy::unlisted)
                .toList();
    }

    static String unlisted(String audience) {
        return "No service account token is given out for " + audience
                + ". Ask the platform to add it to the chart's serviceAccountTokens.audiences.";
    }

    record Valid(String name, PodDocument document, List<String> warnings) implements NamedPolicy {}

    /** Its pods still use the Secrets of its last valid revision, which it most likely names too. */
    record Invalid(String name, List<String> problems, Set<String> secrets) implements NamedPolicy {}

    record Missing(String name) implements NamedPolicy {}

    /** Checks the very bytes that a sidecar would get, with the sidecar's own parser. */
    static NamedPolicy compile(String name, JsonNode spec) {
        String text = PodDocument.render(name, spec);
        byte[] bytes = text.getBytes(UTF_8);
        if (bytes.length > PodDocument.MAX_BYTES) {
            String problem = "The policy is too large: " + bytes.length + " bytes, and a pod annotation has room for "
                    + PodDocument.MAX_BYTES
                    + ". Replace lists of hosts with wildcards or ranges, or split the policy between pods.";
            return invalid(name, List.of(problem), spec);
        }
        try {
            return withCredentials(name, spec, text, PolicyParser.parse(name, bytes));
        } catch (InvalidPolicyException invalid) {
            return invalid(name, describe(invalid.problems()), spec);
        }
    }

    private static NamedPolicy invalid(String name, List<String> problems, JsonNode spec) {
        return new Invalid(name, problems, Set.copyOf(spec.findValuesAsText("secret")));
    }

    private static NamedPolicy withCredentials(String name, JsonNode spec, String text, Parsed parsed)
            throws InvalidPolicyException {
        SortedSet<String> secrets = new TreeSet<>();
        SortedSet<String> audiences = new TreeSet<>();
        SortedSet<String> exposed = new TreeSet<>();
        List<String> problems = new ArrayList<>();
        for (Rule rule : parsed.policy().allow()) {
            for (Credential credential : rule.credentials()) {
                exposed.addAll(credential.exposed());
                for (Credential.Held source : credential.held()) {
                    switch (source) {
                        case Credential.FromSecret secret -> secrets.add(secret.name());
                        case Credential.FromServiceAccount token -> audiences.add(token.audience());
                        case Credential.FromEnv _, Credential.FromFile _ ->
                            problems.add("The credential for " + rule.label() + " comes from a file or a variable, and"
                                    + " in a pod those are the sidecar's own. Use from: {secret: NAME, key: KEY}.");
                        case Credential.FromCommand _ ->
                            problems.add("The credential for " + rule.label() + " comes from a command, which only"
                                    + " postern run can run. Use from: {secret: NAME, key: KEY}.");
                    }
                }
            }
        }
        if (!problems.isEmpty()) {
            return new Invalid(name, problems.stream().distinct().toList(), secrets);
        }
        var document = new PodDocument(
                text, parsed.policy().revision(), secrets, audiences, exposed, Downgrade.of(spec, parsed.policy()));
        return new Valid(name, document, warningsOf(parsed));
    }

    private static List<String> warningsOf(Parsed parsed) {
        Decider decider = new Decider(parsed.policy(), Policy.EMPTY, Surroundings.USUAL);
        Stream<String> unmet = parsed.expectations().stream()
                .filter(expected -> !expected.isMetBy(expected.question().askOf(decider)))
                .map(expected -> "The expectation for " + expected.question() + " fails. postern check says why.");
        return Stream.concat(describe(parsed.warnings()).stream(), unmet).toList();
    }

    /** It leaves out line numbers, which would be those of the annotation, not of the author's file. */
    static List<String> describe(List<Problem> problems) {
        return problems.stream().map(Problem::description).toList();
    }
}
