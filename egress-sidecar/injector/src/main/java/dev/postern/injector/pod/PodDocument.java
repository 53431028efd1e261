package dev.postern.injector.pod;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.joining;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.TextNode;
import dev.postern.policy.Policy;
import dev.postern.policy.parse.InvalidPolicyException;
import dev.postern.policy.parse.PolicyParser;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.SortedSet;
import java.util.TreeSet;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * A policy as it is written into a pod's annotation, with what that pod must have been given at its creation.
 *
 * @param revision what the sidecar reports once the text is in force
 * @param secrets to be mounted in the sidecar
 * @param audiences those of the service account tokens that it uses
 * @param exposed the variables that hold a placeholder in the workload
 * @param downgrade what an older sidecar gets in its place; null if every sidecar can read the text
 */
public record PodDocument(
        String text,
        String revision,
        SortedSet<String> secrets,
        SortedSet<String> audiences,
        SortedSet<String> exposed,
        @Nullable Downgrade downgrade) {
    public static final int MAX_BYTES = 192 * 1024;

    private static final String HEAD = "{\"apiVersion\":\"" + Names.API_VERSION + "\",\"kind\":\"" + Names.POLICY_KIND
            + "\",\"formatVersion\":1,\"metadata\":{\"name\":";
    private static final Pattern NAME = Pattern.compile("\"metadata\":\\{\"name\":\"([^\"]*)\"");

    private static final Pattern INSPECTING_FIELD = Pattern.compile("\"(http|credential|access|git|mcp|graphql)\":");

    public static PodDocument denyAll(String name) {
        return plain(name, JsonTrees.object());
    }

    static PodDocument plain(String name, JsonNode spec) {
        return ofText(render(name, spec));
    }

    /** A document that needs nothing of its pod. */
    public static PodDocument ofText(String text) {
        return new PodDocument(text, revisionOf(text), new TreeSet<>(), new TreeSet<>(), new TreeSet<>(), null);
    }

    public static String revisionOf(String text) {
        return Policy.revisionOf(text.getBytes(UTF_8));
    }

    public static Policy parse(String name, String text) throws InvalidPolicyException {
        return PolicyParser.parse(name, text.getBytes(UTF_8)).policy();
    }

    /** The name of the policy that a document was made from; empty if it has none. */
    public static String nameIn(String text) {
        Matcher name = NAME.matcher(text);
        return name.find() ? name.group(1) : "";
    }

    /** The same spec always gives the same bytes. Each rule has its own line, since verdicts cite lines. */
    public static String render(String name, JsonNode spec) {
        return HEAD + TextNode.valueOf(name) + "},\"spec\":" + lines(spec) + "}\n";
    }

    private static String lines(JsonNode spec) {
        if (!spec.isObject()) {
            return spec.isMissingNode() || spec.isNull() ? "{}" : spec.toString();
        }
        return spec.propertyStream()
                .sorted(Map.Entry.comparingByKey())
                .map(field -> "\n" + TextNode.valueOf(field.getKey()) + ":" + itemLines(field.getValue()))
                .collect(joining(",", "{", "}"));
    }

    private static String itemLines(JsonNode value) {
        return value.isArray()
                ? value.valueStream().map(item -> "\n" + item).collect(joining(",", "[", "]"))
                : value.toString();
    }

    /** Judged by the names of the fields, so that admission need not parse the policy again. */
    static boolean inspects(String text) {
        return INSPECTING_FIELD.matcher(text).find();
    }

    public PodDocument readableBy(PodEquipment pod) {
        return downgrade != null && pod.olderSidecar() ? downgrade.document() : this;
    }

    /** Describes each part that the running pod cannot be given, but no Secret or token if those are {@code delivered}. */
    public List<String> lackingIn(PodEquipment pod, boolean delivered) {
        List<String> lacking = new ArrayList<>();
        if (!delivered) {
            secrets.stream().filter(s -> !pod.secrets().contains(s)).forEach(s -> lacking.add("Secret " + s));
            audiences.stream().filter(a -> !pod.audiences().contains(a)).forEach(a -> lacking.add("a token for " + a));
        }
        exposed.stream().filter(v -> !pod.exposed().contains(v)).forEach(v -> lacking.add("variable " + v));
        if (downgrade != null && pod.olderSidecar() && !downgrade.changed().isEmpty()) {
            lacking.add("rule " + downgrade.changed() + " (its older sidecar enforces a stricter form meanwhile)");
        }
        return lacking;
    }
}
