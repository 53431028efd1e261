package dev.postern.control.vault;

import dev.postern.control.json.ControlJson;
import dev.postern.control.json.JsonValue;
import dev.postern.policy.HostNames;
import dev.postern.policy.HostPattern;
import dev.postern.policy.RequestPath;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.Function;
import java.util.regex.Pattern;

/**
 * The requests that a binding is for.
 *
 * @param paths each is exact, or a prefix if it ends in {@code *}
 */
record Match(List<String> schemes, List<HostPattern> hosts, List<String> methods, List<String> paths) {
    private static final String EVERY_PATH = "/*";
    private static final List<String> USUAL_METHODS = List.of("GET", "POST", "PUT", "PATCH", "DELETE");
    private static final Pattern NOT_IN_A_HOST = Pattern.compile("_|(^|\\.)-|-(\\.|$)|\\.[0-9]+$");

    /** With {@code scoped}, methods and paths must be spelt out. */
    static Match read(JsonValue json, boolean scoped) {
        json.only("schemes", "ports", "hosts", "methods", "paths");
        json.get("ports").list(Match::readPort);
        List<String> methods = distinct(json.get("methods"), Match::readMethod);
        List<String> paths = distinct(json.get("paths"), Match::readPath);
        if (scoped && (methods.isEmpty() || paths.isEmpty() || paths.contains(EVERY_PATH))) {
            throw json.invalid("must list its methods and its paths, and not /*: this sidecar requires a scoped match");
        }
        List<String> schemes = distinct(json.get("schemes"), Match::readScheme);
        return new Match(
                schemes.isEmpty() ? List.of("https") : schemes,
                json.get("hosts").nonEmptyList(Match::readHost).stream()
                        .distinct()
                        .toList(),
                methods.isEmpty() ? USUAL_METHODS : methods,
                paths.isEmpty() ? List.of(EVERY_PATH) : paths);
    }

    Map<String, Object> toJson() {
        return ControlJson.object("schemes", schemes, "hosts", hosts, "methods", methods, "paths", paths);
    }

    int[] ports() {
        return schemes.stream().mapToInt(Match::portOf).toArray();
    }

    /** Whether it takes a request to one of its hosts. */
    boolean takes(boolean tls, int port, String method, String path) {
        String scheme = tls ? "https" : "http";
        if (port != portOf(scheme) || !schemes.contains(scheme) || !methods.contains(method)) {
            return false;
        }
        for (String pattern : paths) {
            if (covers(pattern, path)) {
                return true;
            }
        }
        return false;
    }

    /** Whether the two could take the same request to a host that they share. */
    boolean overlaps(Match other) {
        return !Collections.disjoint(schemes, other.schemes)
                && !Collections.disjoint(methods, other.methods)
                && (coversOneOf(other.paths) || other.coversOneOf(paths));
    }

    private boolean coversOneOf(List<String> patterns) {
        return paths.stream().anyMatch(own -> patterns.stream().anyMatch(other -> covers(own, stem(other))));
    }

    private static boolean covers(String pattern, String path) {
        return pattern.endsWith("*") ? path.regionMatches(0, pattern, 0, pattern.length() - 1) : path.equals(pattern);
    }

    private static String stem(String pattern) {
        return pattern.endsWith("*") ? pattern.substring(0, pattern.length() - 1) : pattern;
    }

    private static int portOf(String scheme) {
        return scheme.equals("https") ? 443 : 80;
    }

    private static List<String> distinct(JsonValue json, Function<JsonValue, String> reader) {
        return json.list(reader).stream().distinct().toList();
    }

    private static long readPort(JsonValue json) {
        long port = json.integer();
        if (port != 80 && port != 443) {
            throw json.invalid("must be 80 or 443. Leave ports out: the scheme decides");
        }
        return port;
    }

    private static String readScheme(JsonValue json) {
        String scheme = json.name().toLowerCase(Locale.ROOT);
        if (!scheme.equals("https") && !scheme.equals("http")) {
            throw json.invalid("must be https or http");
        }
        return scheme;
    }

    private static HostPattern readHost(JsonValue json) {
        HostPattern written = HostPattern.of(json.name());
        String name = HostNames.normalize(written.name());
        if (name == null || !name.contains(".") || NOT_IN_A_HOST.matcher(name).find()) {
            throw json.invalid("must be a dotted host name, such as api.example.com or *.example.com, not an address");
        }
        return new HostPattern(name, written.wildcard());
    }

    private static String readMethod(JsonValue json) {
        if (!Auth.isToken(json.name()) || json.name().equals("*")) {
            throw json.invalid("must be an HTTP method, such as GET");
        }
        return json.name().toUpperCase(Locale.ROOT);
    }

    private static String readPath(JsonValue json) {
        String path = json.name();
        if (!path.startsWith("/") || !path.equals(RequestPath.withoutQuery(path))) {
            throw json.invalid("must start with / and have no query");
        }
        return path;
    }
}
