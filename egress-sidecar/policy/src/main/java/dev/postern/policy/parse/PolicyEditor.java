package dev.postern.policy.parse;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.postern.policy.Policy;
import dev.postern.policy.Rule;
import java.nio.charset.Charset;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.snakeyaml.engine.v2.api.LoadSettings;
import org.snakeyaml.engine.v2.api.lowlevel.Compose;
import org.snakeyaml.engine.v2.common.FlowStyle;
import org.snakeyaml.engine.v2.exceptions.YamlEngineException;
import org.snakeyaml.engine.v2.nodes.MappingNode;
import org.snakeyaml.engine.v2.nodes.NodeTuple;
import org.snakeyaml.engine.v2.nodes.ScalarNode;
import org.snakeyaml.engine.v2.nodes.SequenceNode;

/** Adds allow rules to the text of a policy or an EgressPolicy. It only inserts, so comments and layout stay. */
public final class PolicyEditor {
    /**
     * One rule, in both of YAML's styles.
     *
     * @param block the lines of a list's entry, with its dash in the first column
     * @param json for a list in brackets
     */
    public record Entry(List<String> block, String json) {}

    private final String text;
    private final List<Entry> entries;
    private final String newline;

    private PolicyEditor(String text, List<Entry> entries) {
        this.text = text;
        this.entries = entries;
        this.newline = text.contains("\r\n") ? "\r\n" : "\n";
    }

    /** Fails unless the result reads as the old policy with just these rules more. */
    public static byte[] addAllows(String file, byte[] content, List<Entry> entries) throws InvalidPolicyException {
        Policy before = PolicyParser.parse(file, content).policy();
        Charset charset = Encodings.detect(content);
        String whole = new String(content, charset);
        String mark = whole.startsWith("\ufeff") ? "\ufeff" : "";
        String edited = new PolicyEditor(whole.substring(mark.length()), entries).edit(file);
        if (edited != null && Arrays.equals(whole.getBytes(charset), content)) {
            byte[] result = (mark + edited).getBytes(charset);
            Policy after = PolicyParser.parse(file, result).policy();
            String alone = entries.stream().map(Entry::json).collect(Collectors.joining(", ", "{allow: [", "]}"));
            Policy added = PolicyParser.parse(file, alone.getBytes(UTF_8)).policy();
            if (labels(after.allow().stream())
                            .equals(labels(Stream.concat(before.allow().stream(), added.allow().stream())))
                    && labels(after.deny().stream()).equals(labels(before.deny().stream()))
                    && after.mode() == before.mode()
                    && after.defaultAction() == before.defaultAction()) {
                return result;
            }
        }
        throw new Problems(file)
                .fatal(
                        0,
                        "",
                        "Rules cannot be added to this file without changing something else.",
                        "Write it in UTF-8, with allow as a list of its own, or add the rules by hand.");
    }

    private static List<String> labels(Stream<Rule> rules) {
        return rules.map(rule -> rule.label() + rule.http() + rule.requests()).toList();
    }

    /** Null for a layout that it does not know. */
    private @Nullable String edit(String file) {
        LoadSettings settings = LoadSettings.builder()
                .setCodePointLimit(Integer.MAX_VALUE)
                .setMaxAliasesForCollections(Integer.MAX_VALUE)
                .build();
        try {
            for (var root : new Compose(settings)
                    .composeAllFromReader(new TidyReader(text.getBytes(UTF_8), new Problems(file)))) {
                if (root instanceof MappingNode map) {
                    boolean manifest = field(map, "spec") != null || field(map, "kind") != null;
                    return manifest ? intoSpec(map) : intoPolicy(map);
                }
            }
        } catch (YamlEngineException unreadable) {
            return null;
        }
        return insertLines(text.length(), 0, Stream.concat(Stream.of("allow:"), blockLines(2)));
    }

    private @Nullable String intoSpec(MappingNode manifest) {
        NodeTuple spec = field(manifest, "spec");
        return spec != null && spec.getValueNode() instanceof MappingNode map ? intoPolicy(map) : null;
    }

    private @Nullable String intoPolicy(MappingNode policy) {
        NodeTuple allow = field(policy, "allow");
        boolean inBraces = policy.getFlowStyle() == FlowStyle.FLOW;
        if (allow == null) {
            return inBraces
                    ? insert(
                            text.indexOf('{', start(policy)) + 1,
                            "\"allow\": [" + json() + "]" + (policy.getValue().isEmpty() ? "" : ", "))
                    : insertLines(
                            end(policy),
                            column(policy.getValue().getFirst().getKeyNode()),
                            Stream.concat(Stream.of("allow:"), blockLines(2)));
        }
        var list = allow.getValueNode();
        if (list.getAnchor().isPresent()) {
            // Something else may share it.
            return null;
        }
        if (list instanceof SequenceNode items && items.getFlowStyle() == FlowStyle.FLOW) {
            return items.getValue().isEmpty()
                    ? insert(start(items) + 1, json())
                    : insert(end(items.getValue().getLast()), ", " + json());
        }
        if (list instanceof SequenceNode items) {
            return insertLines(end(items), column(items), blockLines(0));
        }
        if (!(list instanceof ScalarNode only)) {
            return null;
        }
        if (only.getValue().isEmpty() && only.isPlain() && !inBraces) {
            return insertLines(end(only), column(allow.getKeyNode()), blockLines(2));
        }
        boolean isNull = only.isPlain() && only.getValue().matches("(?i)|~|null");
        String kept = isNull ? "" : text.substring(start(only), end(only)) + ", ";
        return text.substring(0, start(only)) + (only.getValue().isEmpty() ? " [" : "[") + kept + json() + "]"
                + text.substring(end(only));
    }

    private static @Nullable NodeTuple field(MappingNode map, String key) {
        return map.getValue().stream()
                .filter(field -> field.getKeyNode() instanceof ScalarNode name
                        && name.getValue().equals(key))
                .findFirst()
                .orElse(null);
    }

    private String json() {
        return entries.stream().map(Entry::json).collect(Collectors.joining(", "));
    }

    private Stream<String> blockLines(int indent) {
        return entries.stream().flatMap(entry -> entry.block().stream()).map(line -> " ".repeat(indent) + line);
    }

    private String insert(int at, String more) {
        return text.substring(0, at) + more + text.substring(at);
    }

    /** After the line in which something ends at {@code end}. */
    private String insertLines(int end, int indent, Stream<String> lines) {
        String more = lines.map(line -> " ".repeat(indent) + line + newline).collect(Collectors.joining());
        int lineEnd = text.indexOf('\n', Math.max(end - 1, 0));
        return lineEnd >= 0 ? insert(lineEnd + 1, more) : text + (text.isEmpty() ? "" : newline) + more;
    }

    private static int column(org.snakeyaml.engine.v2.nodes.Node node) {
        return node.getStartMark().orElseThrow().getColumn();
    }

    private int start(org.snakeyaml.engine.v2.nodes.Node node) {
        return text.offsetByCodePoints(0, node.getStartMark().orElseThrow().getIndex());
    }

    /** Where its last value ends. The library ends a block only at the next token, past any comments. */
    private int end(org.snakeyaml.engine.v2.nodes.Node node) {
        return switch (node) {
            case SequenceNode list
            when list.getFlowStyle() != FlowStyle.FLOW && !node.isRecursive() ->
                end(list.getValue().getLast());
            case MappingNode map
            when map.getFlowStyle() != FlowStyle.FLOW && !node.isRecursive() ->
                // A value that is an alias has the place of its anchor.
                Math.max(
                        end(map.getValue().getLast().getKeyNode()),
                        end(map.getValue().getLast().getValueNode()));
            default ->
                text.offsetByCodePoints(0, node.getEndMark().orElseThrow().getIndex());
        };
    }
}
