package dev.postern.cli.policy;

import dev.postern.policy.parse.AskedRule;
import dev.postern.policy.parse.Printable;
import dev.postern.proxy.ask.AccessRequests;
import java.io.PrintWriter;
import java.time.Instant;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.Consumer;

/** Keeps from a log the workload's requests for access that nobody has answered, and prints how to grant each. */
public final class OpenRequests implements Consumer<String> {
    private final Map<String, Map<String, String>> pending = new LinkedHashMap<>();

    @Override
    public void accept(String text) {
        Map<String, String> fields = text.contains("\"ask\"") ? LogLine.fieldsOf(text) : Map.of();
        if (isRequest(fields)) {
            String rule = fields.getOrDefault("rule", "");
            pending.remove(rule);
            if ("pending".equals(fields.get("state")) && AskedRule.isPlain(rule)) {
                pending.put(rule, fields);
            }
        }
    }

    public static boolean isRequest(Map<String, String> fields) {
        return "ask".equals(fields.get("event"));
    }

    /** The reason is set off, since it may be written to mislead. */
    public static String ownWords(Map<String, String> fields) {
        String reason = fields.getOrDefault("reason", "");
        return reason.isEmpty() ? "It gave no reason." : "Its own words: " + Printable.quoted(reason);
    }

    /** Leaves out those that the sandbox has forgotten by {@code now}. */
    public void print(String allowOptions, Instant now, PrintWriter out) {
        pending.forEach((rule, fields) -> {
            Instant time = LogLine.time(fields.getOrDefault("time", ""));
            if (time != null && now.isBefore(time.plus(AccessRequests.LIFE))) {
                out.println(Words.time(time) + "  asks for    " + rule);
                out.println("    " + ownWords(fields));
                out.println("    To grant it: " + AskedRule.command(rule) + allowOptions);
            }
        });
    }
}
