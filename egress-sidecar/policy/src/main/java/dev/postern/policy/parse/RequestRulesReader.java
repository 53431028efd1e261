package dev.postern.policy.parse;

import dev.postern.policy.BodyRule;
import dev.postern.policy.GitRequest;
import dev.postern.policy.GitRule;
import dev.postern.policy.GraphqlRule;
import dev.postern.policy.HttpPattern;
import dev.postern.policy.McpRule;
import dev.postern.policy.RequestRules;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Reads a rule's {@code access}, {@code git}, {@code mcp} and {@code graphql}. */
final class RequestRulesReader {
    private interface TextReader {
        String read(String text) throws Mistake;
    }

    private final Problems problems;
    private final Values values;

    RequestRulesReader(Problems problems) {
        this.problems = problems;
        this.values = new Values(problems);
    }

    RequestRules read(Node.Mapping rule) {
        boolean read = values.choice(rule.get("access"), "access", List.of("read")) != null;
        List<BodyRule> bodyRules = new ArrayList<>();
        Node git = rule.get("git");
        for (Node entry : git == null ? List.<Node>of() : values.filledList(git, "git", "[{repo: acme/site}]")) {
            git(map(entry, "git", "{repo: acme/site}", "repo", "push", "delete"), bodyRules);
        }
        Node.Mapping mcp = map(rule.get("mcp"), "mcp", "{path: /mcp, tools: [search]}", "path", "tools", "methods");
        if (mcp != null) {
            bodyRules.add(new McpRule(
                    endpoint(mcp),
                    list(mcp, "tools", RequestRulesReader::tool),
                    list(mcp, "methods", RequestRulesReader::method)));
        }
        Node.Mapping graphql = map(rule.get("graphql"), "graphql", "{path: /graphql}", "path", "mutations");
        if (graphql != null) {
            bodyRules.add(new GraphqlRule(endpoint(graphql), list(graphql, "mutations", RequestRulesReader::field)));
        }
        if (bodyRules.isEmpty()) {
            return read ? RequestRules.READ : RequestRules.NONE;
        }
        return new RequestRules(read, List.copyOf(bodyRules));
    }

    /** The first key is required. */
    private Node.@Nullable Mapping map(@Nullable Node node, String field, String example, String... keys) {
        if (node instanceof Node.Mapping mapping) {
            int before = problems.errorCount();
            values.onlyKeys(mapping, field, List.of(keys));
            if (mapping.has(keys[0])) {
                return mapping;
            }
            if (problems.errorCount() > before) {
                return null;
            }
        }
        if (node != null) {
            problems.error(
                    node.line(), field, "A map with " + keys[0] + " is due here.", "Write it as in " + example + ".");
        }
        return null;
    }

    private void git(Node.@Nullable Mapping entry, List<BodyRule> into) {
        if (entry == null) {
            return;
        }
        String repo = text(entry.get("repo"), "repo", RequestRulesReader::repo);
        List<String> push = list(entry, "push", RequestRulesReader::ref);
        boolean delete = values.flag(entry.get("delete"), "delete");
        if (delete && Values.list(entry.get("push")).isEmpty()) {
            problems.error(
                    entry.line(), "delete", "Only refs that push lists can be deleted.", "Add push, or remove delete.");
        }
        if (repo != null) {
            into.add(new GitRule(GitRequest.repoOf(repo), push, delete));
        }
    }

    private HttpPattern endpoint(Node.Mapping mapping) {
        String path = text(mapping.get("path"), "path", RequestRulesReader::path);
        return HttpPattern.of("*", path == null ? "/" : path);
    }

    private List<String> list(Node.Mapping parent, String key, TextReader reader) {
        List<String> texts = new ArrayList<>();
        for (Node item : Values.list(parent.get(key))) {
            String text = text(item, key, reader);
            if (text != null) {
                texts.add(text);
            }
        }
        return List.copyOf(texts);
    }

    private @Nullable String text(@Nullable Node node, String key, TextReader reader) {
        Node.Scalar scalar = values.scalar(node, key);
        if (scalar == null) {
            return null;
        }
        try {
            return reader.read(scalar.text());
        } catch (Mistake mistake) {
            problems.error(scalar, mistake);
            return null;
        }
    }

    private static String path(String text) throws Mistake {
        if (!text.startsWith("/")) {
            throw new Mistake("The path does not start with a slash.", "Leave out the host, as in path: /api.");
        }
        if (HttpPatterns.parse("* " + text).segments().contains("**")) {
            throw new Mistake("An endpoint's path has no **.", "Use * for one segment, or write a rule for each path.");
        }
        return text.length() > 1 && text.endsWith("/") ? text.substring(0, text.length() - 1) : text;
    }

    static String repo(String text) throws Mistake {
        String path = text.replaceAll("^/|/$", "");
        List<String> segments = GitRequest.repoOf(path);
        if (!path.replace("%20", "_").matches("[\\w.~+@/*-]+")
                || segments.stream().anyMatch(segment -> segment.matches("\\.{0,2}"))) {
            throw new Mistake(
                    "This is not a repository's path.", "Leave out the scheme and the host, as in repo: acme/site.");
        }
        HttpPatterns.requireWholeStars(segments);
        return path;
    }

    static String ref(String text) throws Mistake {
        String ref = GitRule.fullName(text);
        if (!GitRule.isRefName(ref.replace('*', 'x'))) {
            throw new Mistake(
                    "Git allows no ref of this name.",
                    "Write a branch such as \"agent/**\", or a full name such as \"refs/tags/v*\".");
        }
        HttpPatterns.requireWholeStars(List.of(ref.split("/", -1)));
        return ref;
    }

    static String tool(String text) throws Mistake {
        if (text.chars().anyMatch(c -> c == ',' || Character.isISOControl(c))) {
            throw new Mistake("This is not one tool's name.", "Give each tool an entry, as in [search, \"get_*\"].");
        }
        return text;
    }

    static String method(String text) throws Mistake {
        if (text.equalsIgnoreCase(McpRule.CALL)) {
            throw new Mistake("Calls are allowed tool by tool.", "List them in tools, where \"*\" is every tool.");
        }
        if (!text.matches("[\\w$./*-]+")) {
            throw new Mistake("This is not an MCP method.", "Write it as in resources/read or \"prompts/*\".");
        }
        return text;
    }

    static String field(String text) throws Mistake {
        if (!text.matches("[A-Za-z_*][\\w*]*")) {
            throw new Mistake(
                    "This is not the name of a GraphQL field.",
                    "Name a field of the schema's Mutation type, such as addComment.");
        }
        return text;
    }
}
