package dev.postern.cli.run;

import dev.postern.cli.policy.LogLine;
import dev.postern.cli.policy.OpenRequests;
import dev.postern.policy.FakeAddresses;
import dev.postern.policy.parse.Printable;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;

/** Collects the destinations that were blocked, for the list at the end of a run. */
final class Blocked {
    private static final int LISTED = 20;
    private static final int LONGEST_TEXT = 300;

    private record Attempt(boolean denied, String destination, String reason) {}

    private final Set<Attempt> listed = new LinkedHashSet<>();
    private long unlisted;
    private String example = "";

    synchronized void add(String json) {
        Map<String, String> fields = LogLine.fieldsOf(json);
        if ("allow".equals(fields.get("verdict"))
                || "true".equals(fields.get("search"))
                || OpenRequests.isRequest(fields)) {
            return;
        }
        LogLine line = LogLine.of(fields);
        if (line == null) {
            unlisted += Math.max(LogLine.number(fields, "count"), 1);
            return;
        }
        // In audit mode the connection is logged next, with more detail.
        if (!line.isDenied() && line.isLookup()) {
            return;
        }
        Attempt entry = new Attempt(line.isDenied(), destination(line), reason(line));
        if (listed.size() < LISTED || listed.contains(entry)) {
            listed.add(entry);
        } else {
            unlisted++;
        }
        if (example.isEmpty()
                && line.code().equals("no-rule")
                && entry.destination().matches("[\\w.:-]+")) {
            example = entry.destination();
        }
    }

    /** Empty if nothing was blocked. */
    synchronized String report() {
        StringBuilder text = new StringBuilder();
        int width = listed.stream()
                .mapToInt(entry -> Math.min(entry.destination().length(), 48))
                .max()
                .orElse(1);
        for (boolean denied : List.of(true, false)) {
            List<Attempt> entries =
                    listed.stream().filter(entry -> entry.denied() == denied).toList();
            if (!entries.isEmpty()) {
                text.append(denied ? "postern: blocked:\n" : "postern: let through by audit mode:\n");
            }
            for (Attempt entry : entries) {
                text.append(
                        String.format(Locale.ROOT, "  %-" + width + "s  %s\n", entry.destination(), entry.reason()));
            }
        }
        if (unlisted > 0) {
            text.append("postern: " + unlisted
                    + " more attempts are not listed. To see them: --log FILE, then postern report FILE\n");
        }
        if (!example.isEmpty()) {
            text.append("postern: to allow one, add for example: --allow " + example + "\n");
        }
        return text.toString();
    }

    private static String destination(LogLine line) {
        if (line.isLookup()) {
            return String.valueOf(line.flow().host());
        }
        return line.code().equals("no-rule") ? line.flow().destination() : line.subject();
    }

    private static String reason(LogLine line) {
        if (HostGuard.ORIGIN.toString().equals(line.fields().get("source"))) {
            return "It is this machine. Only a rule for one of its own addresses opens it.";
        }
        String reason = line.fields().getOrDefault("reason", "");
        if (line.code().equals("private-address") && reason.matches(".* resolves to 198\\.1[89]\\..*")) {
            return "It resolves into " + FakeAddresses.RANGE
                    + ". If this machine has a fake-IP resolver, add --fake-ip.";
        }
        return line.code().equals("no-rule") ? "No rule allows it." : Printable.of(reason, LONGEST_TEXT);
    }
}
