package dev.postern.cli.policy;

import dev.postern.cli.options.UsageException;
import dev.postern.policy.Flow;
import dev.postern.policy.parse.AskedRule;
import dev.postern.policy.parse.Printable;
import dev.postern.policy.parse.Question;
import java.io.PrintWriter;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;

/** Keeps from a log the latest denial of each of the last few things that were denied, and prints them with their fixes. */
public final class LatestDenials implements Consumer<String> {
    private static final int LISTED = 20;

    /** The codes for which the layers alone tell whether the same attempt would now pass. */
    private static final List<String> BY_THE_LAYERS =
            List.of("no-rule", "deny-rule", "guardrail", "ceiling", "quarantine", "expired");

    private record Denied(LogLine line, boolean allowedSince) {}

    private final LinkedHashMap<String, Denied> latest = new LinkedHashMap<>();
    private boolean more;
    private long failures;

    @Override
    public void accept(String text) {
        Map<String, String> fields = LogLine.fieldsOf(text);
        LogLine line = ReadableLog.isNoise(fields) ? null : LogLine.of(fields);
        if (line == null) {
            more |= "deny".equals(fields.get("verdict")) && !ReadableLog.isNoise(fields);
            return;
        }
        // An address that was withheld from an answer is denied although the lookup is allowed.
        String key = line.subject() + (line.isLookup() ? " " + line.flow().address() : "");
        if (!line.verdict().equals("allow")) {
            latest.putLast(key, new Denied(line, false));
        } else if (!"true".equals(fields.get("closing"))) {
            latest.computeIfPresent(key, (_, denied) -> new Denied(denied.line(), true));
            failures += line.failures();
        }
        if (latest.size() > LISTED) {
            latest.pollFirstEntry();
            more = true;
        }
    }

    /** Marks the denials that the sandbox's layers no longer make, although the workload has not tried again. */
    public void recheck(LiveSandbox sandbox) {
        try {
            latest.replaceAll((_, denied) ->
                    denied.allowedSince() ? denied : new Denied(denied.line(), passesNow(denied.line(), sandbox)));
        } catch (UsageException layersUnknown) {
            // Then the log alone counts.
        }
    }

    private static boolean passesNow(LogLine line, LiveSandbox sandbox) {
        Map<String, String> fields = line.fields();
        if (!BY_THE_LAYERS.contains(line.code()) || fields.containsKey("alias") || fields.containsKey("operation")) {
            return false;
        }
        Flow flow = line.isLookup() ? Flow.tcp(line.flow().host(), line.flow().address(), 443) : line.flow();
        return "allow"
                .equals(sandbox.explain(new Question(flow, fields.get("method"), fields.get("path")))
                        .get("verdict"));
    }

    /** Whether something was denied, and is not known to be allowed by now. */
    public boolean anyStands() {
        return latest.values().stream().anyMatch(denied -> denied.line().isDenied() && !denied.allowedSince());
    }

    public void print(String allowOptions, PrintWriter out) {
        Colours colours = Colours.forStdout();
        for (Denied denied : latest.values()) {
            LogLine line = denied.line();
            out.println(ReadableLog.headline(line, colours));
            if (denied.allowedSince()) {
                out.println("    It has been allowed since.");
                continue;
            }
            out.println("    " + Printable.of(line.code() + ": " + line.fields().getOrDefault("reason", "")));
            String rule = line.smallestRule();
            if (rule != null && line.isDenied()) {
                out.println("    To allow it for a while: " + AskedRule.command(rule) + allowOptions);
            }
        }
        if (more) {
            out.println("The log has more denials: see postern log.");
        } else if (latest.isEmpty()) {
            out.println("The log has no denials.");
        }
        if (failures > 0) {
            out.println(
                    Words.count(failures, "attempt")
                            + " failed although the policy allowed it: see postern log, and look at the server or the network.");
        }
    }
}
