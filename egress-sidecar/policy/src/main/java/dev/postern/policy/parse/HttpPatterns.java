package dev.postern.policy.parse;

import dev.postern.policy.HttpPattern;
import dev.postern.policy.RequestPath;
import java.util.List;
import java.util.Locale;

/** Reads an entry of {@code http}. */
final class HttpPatterns {
    static final List<String> USUAL_METHODS = List.of("*", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS");

    private HttpPatterns() {}

    static HttpPattern parse(String text) throws Mistake {
        int space = text.indexOf(' ');
        if (space < 0) {
            throw new Mistake(
                    "An http entry is a method and a path.",
                    text.startsWith("/")
                            ? "Put a method before the path, or * for any."
                            : "Write it as in \"GET /**\", which is every path.");
        }
        String method = method(text.substring(0, space));
        String path = text.substring(space + 1).strip();
        checkCharacters(path);
        List<String> readings = RequestPath.readings(path);
        if (readings.size() > 1) {
            throw new Mistake(
                    "This path is not in its normal form, so a request for it is denied.",
                    "Write " + readings.getLast() + ".");
        }
        HttpPattern pattern = HttpPattern.of(method, path);
        requireWholeStars(pattern.segments());
        return pattern;
    }

    static void requireWholeStars(List<String> segments) throws Mistake {
        for (String segment : segments) {
            if (segment.contains("**") && !segment.equals("**")) {
                throw new Mistake(
                        "** can only be a whole segment.", "Use /** for any number of segments, or * within one.");
            }
        }
    }

    static String method(String text) throws Mistake {
        for (int i = 0; i < text.length() && !text.equals("*"); i++) {
            char c = text.charAt(i);
            if (!(c >= 'a' && c <= 'z') && !(c >= 'A' && c <= 'Z') && c != '-') {
                throw new Mistake(
                        "What comes before the space is not an HTTP method.",
                        "Name one method, such as GET, and give each other one an entry of its own.");
            }
        }
        return text.toUpperCase(Locale.ROOT);
    }

    private static void checkCharacters(String path) throws Mistake {
        if (!path.startsWith("/")) {
            throw new Mistake("The path does not start with a slash.", "Leave out the host, as in \"GET /v1/**\".");
        }
        for (int i = 0; i < path.length(); i++) {
            char c = path.charAt(i);
            if (c == '?' || c == '#') {
                throw new Mistake("Rules never see a query or a fragment.", "Remove all from the " + c + " on.");
            }
            if (c == '{' || c == '}') {
                throw new Mistake("A path has no named parts or alternatives.", "Use * for one segment.");
            }
            if (c <= ' ' || c > '~' || c == '\\') {
                throw new Mistake(
                        "Clients escape spaces, backslashes and letters outside ASCII, so this never matches.",
                        "Write the path as it is sent, with escapes such as %20.");
            }
        }
    }
}
