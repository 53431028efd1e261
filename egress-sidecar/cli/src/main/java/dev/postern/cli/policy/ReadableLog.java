package dev.postern.cli.policy;

import dev.postern.policy.parse.Printable;
import java.io.PrintWriter;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;

/** Prints a decision log for people: one line for each decision, without the lookups that a search list adds. */
public final class ReadableLog implements Consumer<String> {
    private static final int LONGEST_REQUEST = 1200;

    private final PrintWriter out;
    private final Colours colours = Colours.forStdout();
    private String lastLookup = "";

    public ReadableLog(PrintWriter out) {
        this.out = out;
    }

    @Override
    public void accept(String text) {
        Map<String, String> fields = LogLine.fieldsOf(text);
        if (isNoise(fields) || text.isBlank()) {
            return;
        }
        LogLine line = LogLine.of(fields);
        if (OpenRequests.isRequest(fields)) {
            out.println(Printable.of(request(fields), LONGEST_REQUEST));
        } else if (fields.containsKey("hostPort")) {
            out.println(Printable.of(time(fields) + "  " + fields.get("event") + "  the machine's port "
                    + fields.get("hostPort") + ", the sandbox's port " + fields.get("port")));
        } else if (line == null) {
            out.println(Printable.of(fields.containsKey("verdict") ? withoutDestination(fields) : text));
        } else {
            String decision = headline(line, colours) + details(line);
            // A client asks for A and AAAA together.
            if (!line.isLookup() || !decision.equals(lastLookup)) {
                out.println(decision);
            }
            lastLookup = line.isLookup() ? decision : "";
        }
        out.flush();
    }

    /** A search list's guesses, and the denials that {@code postern verify} caused. */
    public static boolean isNoise(Map<String, String> fields) {
        return "true".equals(fields.get("search")) || "true".equals(fields.get("probe"));
    }

    private static String request(Map<String, String> fields) {
        String state = fields.getOrDefault("state", "");
        return time(fields) + "  ask         " + fields.get("rule") + "  " + state + ". "
                + (state.equals("pending") ? OpenRequests.ownWords(fields) : fields.get("message"));
    }

    private static String time(Map<String, String> fields) {
        return fields.getOrDefault("time", "").replaceFirst("\\.\\d+Z$", "Z");
    }

    private static String withoutDestination(Map<String, String> fields) {
        return time(fields) + "  " + fields.get("verdict") + "  "
                + Words.count(Math.max(LogLine.number(fields, "count"), 1), "decision") + " with no destination: "
                + fields.getOrDefault("reason", "");
    }

    /** The time, the verdict and the subject, in columns. */
    static String headline(LogLine line, Colours colours) {
        String padding = " ".repeat("would-deny".length() - line.verdict().length());
        return Words.time(line.time()) + "  " + colours.verdict(line.verdict()) + padding + "  " + line.subject();
    }

    private static String details(LogLine line) {
        Map<String, String> fields = line.fields();
        List<String> details = new ArrayList<>();
        if (LogLine.isSummary(fields)) {
            details.add(Words.count(line.decisions(), "time"));
        }
        if (fields.containsKey("code")) {
            details.add(line.code() + ": " + fields.getOrDefault("reason", ""));
        } else {
            if (fields.containsKey("status")) {
                details.add("status " + fields.get("status"));
            }
            if (fields.containsKey("bytesOut")) {
                details.add("sent " + Words.bytes(LogLine.number(fields, "bytesOut")) + ", received "
                        + Words.bytes(LogLine.number(fields, "bytesIn")));
            }
        }
        if (fields.containsKey("process")) {
            details.add("by " + fields.get("process"));
        }
        if ("true".equals(fields.get("closing"))) {
            details.add("closed");
        }
        if (fields.containsKey("error")) {
            details.add("failed: " + fields.get("error"));
        }
        return details.isEmpty() ? "" : "  " + Printable.of(String.join(", ", details));
    }
}
