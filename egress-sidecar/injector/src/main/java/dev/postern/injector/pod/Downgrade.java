package dev.postern.injector.pod;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import com.fasterxml.jackson.databind.node.TextNode;
import dev.postern.policy.Action;
import dev.postern.policy.AddressRange;
import dev.postern.policy.Credential;
import dev.postern.policy.HostPattern;
import dev.postern.policy.Policy;
import dev.postern.policy.Protocol;
import dev.postern.policy.Rule;
import dev.postern.policy.Terms;
import dev.postern.policy.parse.InvalidPolicyException;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * A policy or a guardrail, rewritten for sidecars that know no {@code protocol: raw}, no wildcard but a leading
 * {@code *.}, and no rule about requests but an allow's {@code http}. Such a sidecar would refuse the whole document and keep its last one, which may be wider. The rewritten
 * document allows nothing that the original denies.
 *
 * @param changed names the rules that were rewritten, for a status or an event; empty if the meaning is the same
 */
public record Downgrade(PodDocument document, String changed) {
    /** Injection sets this variable in the sidecar. A sidecar without it gets downgraded documents. */
    static final String SYNTAX_VARIABLE = "POSTERN_POLICY_SYNTAX";

    static final String SYNTAX = "2";

    /** Those that every sidecar knows. */
    private static final Set<String> FIRST_PRESETS = Set.of(
            "pypi",
            "npm",
            "maven",
            "go",
            "cargo",
            "debian",
            "github",
            "huggingface",
            "kubernetes-api",
            "eks-pod-identity");

    /** Null if every sidecar can read the policy as it is. */
    static @Nullable Downgrade of(JsonNode spec, Policy policy) throws InvalidPolicyException {
        if (policy.maxUpload() != null) {
            return new Downgrade(PodDocument.denyAll(policy.name()), "maxUpload");
        }
        boolean hasList = spec.findValues("credential").stream().anyMatch(JsonNode::isArray);
        List<Rule> changed = Stream.concat(
                        policy.allow().stream()
                                .filter(rule -> rule.raw()
                                        || isLeftOut(rule)
                                        || hasTerms(rule)
                                        || (hasList && rule.credential() != null)),
                        policy.deny().stream().filter(rule -> isWidened(rule) || hasTerms(rule)))
                .toList();
        if (changed.isEmpty()
                && Stream.concat(policy.allow().stream(), policy.deny().stream())
                        .noneMatch(Downgrade::isFromNewPreset)) {
            return null;
        }
        ObjectNode older = spec.<ObjectNode>deepCopy().retain("mode", "default");
        List<JsonNode> allow = new ArrayList<>();
        List<JsonNode> deny = new ArrayList<>();
        for (JsonNode entry : JsonTrees.entries(spec.path("deny")).toList()) {
            List<Rule> rules = parse("deny", entry).deny();
            Rule rule = rules.getFirst();
            if (rules.stream().anyMatch(Downgrade::isFromNewPreset)) {
                deny.addAll(hostsOfPresets(rules));
            } else {
                deny.add(isWidened(rule) ? enclosingDeny(rule) : withoutTerms(entry));
            }
            if (rule.limitsRequests()
                    && rule.ports().contains(443)
                    && !rule.protocols().contains(Protocol.UDP)) {
                // A request deny also closes HTTP/3, which would escape it.
                deny.add(enclosingDeny(rule).put("ports", "443").put("protocol", "udp"));
            }
        }
        for (JsonNode entry : JsonTrees.entries(spec.path("allow")).toList()) {
            List<Rule> rules = parse("allow", entry).allow();
            Rule rule = rules.getFirst();
            if (!isLeftOut(rule) && rules.stream().anyMatch(Downgrade::isFromNewPreset)) {
                allow.addAll(hostsOfPresets(rules));
            } else if (!isLeftOut(rule)) {
                // Plain TCP differs from raw only in that it needs a name on ports 80 and 443.
                allow.add(withoutTerms(
                        rule.raw() ? entry.<ObjectNode>deepCopy().put("protocol", "tcp") : withoutList(entry)));
            } else {
                rules.stream()
                        .filter(each -> mayNarrowAnother(each, policy))
                        .forEach(each -> deny.add(enclosingDeny(each)));
            }
        }
        JsonTrees.setList(older, "allow", allow);
        JsonTrees.setList(older, "deny", deny);
        String more = changed.size() > 1 ? " and " + (changed.size() - 1) + " more" : "";
        return new Downgrade(
                checked(policy.name(), older),
                changed.isEmpty() ? "" : changed.getFirst().label() + more);
    }

    /** A pattern such as {@code api.*} has no domain to deny in its place, and then nothing may be allowed. */
    private static PodDocument checked(String name, JsonNode spec) {
        PodDocument document = PodDocument.plain(name, spec);
        try {
            PodDocument.parse(name, document.text());
            return document;
        } catch (InvalidPolicyException noDomain) {
            return PodDocument.denyAll(name);
        }
    }

    /** An empty document denies everything as a policy, but nothing as a guardrail. */
    public boolean isEmpty() {
        return document.equals(PodDocument.denyAll(PodDocument.nameIn(document.text())));
    }

    private static boolean isFromNewPreset(Rule rule) {
        String preset = rule.origin().preset();
        return preset != null && !FIRST_PRESETS.contains(preset);
    }

    /** One entry may name several presets. The older ones stay presets, since a sidecar may add to their hosts. */
    private static List<JsonNode> hostsOfPresets(List<Rule> rules) {
        return rules.stream()
                .<JsonNode>map(rule -> isFromNewPreset(rule)
                        ? TextNode.valueOf(rule.target().toString())
                        : JsonTrees.object().put("preset", rule.origin().preset()))
                .distinct()
                .toList();
    }

    private static boolean isLeftOut(Rule allow) {
        return hasNewWildcard(allow)
                || !allow.requests().isEmpty()
                || hasNewCredential(allow)
                || allow.terms().maxUpload() != null
                || allow.terms().expires() != null;
    }

    private static boolean hasTerms(Rule rule) {
        return !rule.terms().equals(Terms.NONE);
    }

    /** A deny that would end then holds for good. */
    private static JsonNode withoutTerms(JsonNode entry) {
        return entry instanceof ObjectNode rule ? rule.deepCopy().remove(List.of("expires", "reason")) : entry;
    }

    /** For a rule whose list of credentials, if it has one, has one entry. */
    private static JsonNode withoutList(JsonNode entry) {
        JsonNode first = entry.at("/credential/0");
        return first.isObject() ? entry.<ObjectNode>deepCopy().set("credential", first) : entry;
    }

    private static boolean isWidened(Rule deny) {
        return hasNewWildcard(deny) || deny.limitsRequests();
    }

    /** Older sidecars send one secret, as it is, in one header. */
    private static boolean hasNewCredential(Rule rule) {
        return rule.credentials().size() > 1
                || rule.credentials().stream()
                        .anyMatch(credential -> !(credential.from() instanceof Credential.FromSecret)
                                || credential.as() instanceof Credential.Query
                                || (credential.as() instanceof Credential.Header header
                                        && !header.prefix().isEmpty()));
    }

    private static boolean hasNewWildcard(Rule rule) {
        return rule.target() instanceof HostPattern pattern && pattern.hasInnerStar();
    }

    /**
     * Leaving an allow rule out can widen a policy. Its names then fall to a wider rule or to the default, which lack
     * its {@code http} list, and may be direct, allow private addresses or add a credential.
     */
    private static boolean mayNarrowAnother(Rule rule, Policy policy) {
        boolean limited = rule.terms().maxUpload() != null;
        boolean narrows = rule.inspected() || limited;
        if (narrows && policy.defaultAction() == Action.ALLOW) {
            return true;
        }
        if (rule.target() instanceof AddressRange) {
            return false;
        }
        // A body rule also keeps the http lists of its own host away from its endpoint.
        return policy.allow().stream()
                .filter(other -> !isLeftOut(other) && other.ports().overlaps(rule.ports()))
                .anyMatch(other -> switch (other.target()) {
                    case AddressRange _ -> narrows;
                    case HostPattern names ->
                        !rule.isForAnyHost()
                                && (names.wildcard()
                                        || limited
                                        || !rule.requests().bodyRules().isEmpty())
                                && names.overlaps((HostPattern) rule.target())
                                && (narrows || other.direct() || other.mayBePrivate() || other.credential() != null);
                });
    }

    /** Denies the rule's ports for its host or, if older sidecars cannot read that, for every name in its domain. */
    private static ObjectNode enclosingDeny(Rule rule) {
        HostPattern host = (HostPattern) rule.target();
        ObjectNode deny = JsonTrees.object().put("host", host.hasInnerStar() ? "*." + host.domain() : host.toString());
        if (!rule.ports().isAll()) {
            deny.put("ports", rule.ports().toString());
        }
        if (!rule.protocols().equals(Protocol.ANY)) {
            deny.put("protocol", rule.protocols().contains(Protocol.UDP) ? "udp" : "tcp");
        }
        return deny;
    }

    private static Policy parse(String list, JsonNode entry) throws InvalidPolicyException {
        return PodDocument.parse(list, JsonTrees.object().set(list, entry).toString());
    }
}
