package dev.postern.policy.parse;

import dev.postern.policy.LabelSelector;
import dev.postern.policy.LabelSelector.Requirement;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** Reads a ClusterEgressPolicy's selectors. It is strict, since one that selects too little leaves pods without a ceiling. */
final class SelectorReader {
    static final List<String> KEYS = List.of("namespaceSelector", "podSelector");

    private static final String NAME = "[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?";
    private static final Pattern KEY = Pattern.compile("([a-z0-9.-]{1,253}/)?" + NAME);
    private static final Pattern VALUE = Pattern.compile("(" + NAME + ")?");

    private final Problems problems;
    private final Values values;

    SelectorReader(Problems problems) {
        this.problems = problems;
        this.values = new Values(problems);
    }

    LabelSelector read(Node.Mapping spec, String field) {
        Node.Mapping selector = map(spec.get(field), field, "{matchLabels: {tier: untrusted}}");
        values.onlyKeys(selector, field, List.of("matchLabels", "matchExpressions"));
        List<Requirement> requirements = new ArrayList<>();
        for (Node.Field label : map(selector.get("matchLabels"), "matchLabels", "{tier: untrusted}")
                .fields()) {
            String key = text(new Node.Scalar(label.key(), label.line()), KEY, "name");
            requirements.add(new Requirement(key, Set.of(text(label.value(), VALUE, "value")), false));
        }
        for (Node expression : Values.list(selector.get("matchExpressions"))) {
            requirements.add(expression(map(expression, "An expression", "{key: tier, operator: Exists}")));
        }
        return new LabelSelector(List.copyOf(requirements));
    }

    private Requirement expression(Node.Mapping expression) {
        values.onlyKeys(expression, "An expression", List.of("key", "operator", "values"));
        Node absent = new Node.Empty(expression.line());
        String key = text(Objects.requireNonNullElse(expression.get("key"), absent), KEY, "name");
        String operator = values.choice(
                Objects.requireNonNullElse(expression.get("operator"), absent),
                "operator",
                List.of("in", "notin", "exists", "doesnotexist"));
        Set<String> listed = new HashSet<>();
        Values.list(expression.get("values")).forEach(value -> listed.add(text(value, VALUE, "value")));
        if (operator != null && operator.endsWith("in") == listed.isEmpty()) {
            problems.error(
                    expression.line(),
                    key,
                    "In and NotIn need values, and Exists and DoesNotExist take none.",
                    "Change the operator or the values.");
        }
        return new Requirement(key, Set.copyOf(listed), "notin".equals(operator) || "doesnotexist".equals(operator));
    }

    private String text(Node node, Pattern form, String what) {
        if (node instanceof Node.Scalar scalar && form.matcher(scalar.text()).matches()) {
            return scalar.text();
        }
        problems.error(
                node,
                "No label can have this " + what + ".",
                "Use up to 63 letters, digits, dashes, dots and underscores.");
        return "";
    }

    private Node.Mapping map(@Nullable Node node, String what, String example) {
        if (node instanceof Node.Mapping mapping) {
            return mapping;
        }
        if (node != null && !(node instanceof Node.Empty)) {
            problems.error(node, what + " is a map.", "Write it like " + example + ".");
        }
        return new Node.Mapping(List.of(), 0);
    }
}
