package dev.postern.policy;

import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * The allow rules of the policy, of each guardrail and of each grant. Each of those is a layer with an index of its own,
 * so that a narrow rule in one never hides a wider rule in another.
 */
final class Allows {
    private final RuleIndex own;
    private final List<RuleIndex> added = new ArrayList<>();
    private final Set<Rule> ofGuardrails = Collections.newSetFromMap(new IdentityHashMap<>());

    /** Of the policy's and the grants' rules, it leaves out those that are not {@code permitted}. */
    Allows(PolicyStack stack, Predicate<Rule> permitted) {
        own = new RuleIndex(keep(stack.policy().allow(), permitted));
        ofGuardrails.addAll(stack.guardrail().allow());
        byGuardrail(stack).forEach(rules -> added.add(new RuleIndex(rules)));
        stack.allGrants().forEach(grant -> added.add(new RuleIndex(keep(grant.allow(), permitted))));
    }

    /** The allow rules of each guardrail. */
    static Collection<List<Rule>> byGuardrail(PolicyStack stack) {
        Map<String, List<Rule>> byFile = new LinkedHashMap<>();
        for (Rule rule : stack.guardrail().allow()) {
            byFile.computeIfAbsent(rule.origin().file(), _ -> new ArrayList<>()).add(rule);
        }
        return byFile.values();
    }

    private static List<Rule> keep(List<Rule> rules, Predicate<Rule> kept) {
        return rules.stream().allMatch(kept)
                ? rules
                : rules.stream().filter(kept).toList();
    }

    /** The policy's layer. */
    RuleIndex own() {
        return own;
    }

    /** The layers of the guardrails and the grants. */
    List<RuleIndex> added() {
        return added;
    }

    boolean isGuardrails(@Nullable Rule rule) {
        return ofGuardrails.contains(rule);
    }

    List<Rule> forHost(@Nullable String host) {
        List<Rule> rules = own.forHost(host);
        for (int i = 0; i < added.size(); i++) {
            rules = RuleIndex.join(rules, added.get(i).forHost(host));
        }
        return rules;
    }

    List<Rule> forAddress(@Nullable Address address) {
        List<Rule> rules = own.forAddress(address);
        for (int i = 0; i < added.size(); i++) {
            rules = RuleIndex.join(rules, added.get(i).forAddress(address));
        }
        return rules;
    }
}
