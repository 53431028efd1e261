package dev.postern.cli.policy;

import dev.postern.policy.Flow;
import java.io.PrintWriter;
import java.time.Instant;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

@Command(
        name = "report",
        description = "Sums up decision logs by destination, the most denied first.",
        footerHeading = "%nExamples:%n",
        footer = {"  postern report seen.jsonl", "  kubectl logs POD -c postern | postern report -"})
public final class ReportCommand implements Runnable {
    private static final List<String> HEADINGS =
            List.of("DESTINATION", "ALLOWED", "WOULD-DENY", "DENIED", "FAILED", "SENT", "RECEIVED", "LAST SEEN");

    @Spec
    private CommandSpec spec;

    @Parameters(arity = "1..*", paramLabel = "LOG", description = "A decision log; - is standard input.")
    private List<String> files;

    @Option(names = "--json", description = "Print the table as JSON.")
    private boolean json;

    private static final class Row {
        final String destination;
        final Flow flow;
        final boolean lookup;
        long allowed;
        long wouldDeny;
        long denied;
        long failed;
        long bytesOut;
        long bytesIn;

        @Nullable
        Instant lastSeen;

        Row(String destination, LogLine first) {
            this.destination = destination;
            this.flow = first.flow();
            this.lookup = first.isLookup();
        }

        void add(LogLine line) {
            switch (line.verdict()) {
                case "allow" -> allowed += line.decisions();
                case "deny" -> denied += line.decisions();
                default -> wouldDeny += line.decisions();
            }
            failed += line.failures();
            bytesOut += LogLine.number(line.fields(), "bytesOut");
            bytesIn += LogLine.number(line.fields(), "bytesIn");
            Instant time = line.time();
            lastSeen = lastSeen == null || (time != null && time.isAfter(lastSeen)) ? time : lastSeen;
        }

        List<String> cells() {
            return List.of(
                    destination,
                    Long.toString(allowed),
                    Long.toString(wouldDeny),
                    Long.toString(denied),
                    Long.toString(failed),
                    Words.bytes(bytesOut),
                    Words.bytes(bytesIn),
                    Words.time(lastSeen));
        }

        StreamingJson.Fields toJson() {
            return new StreamingJson.Fields()
                    .with("destination", destination)
                    .with("host", flow.host())
                    .with("address", flow.host() == null ? String.valueOf(flow.address()) : null)
                    .with("port", lookup || flow.port() == 0 ? null : flow.port())
                    .with("protocol", lookup ? "dns" : flow.protocol().label())
                    .with("allowed", allowed)
                    .with("wouldDeny", wouldDeny)
                    .with("denied", denied)
                    .with("failed", failed)
                    .with("bytesOut", bytesOut)
                    .with("bytesIn", bytesIn)
                    .with("lastSeen", lastSeen == null ? null : lastSeen.toString());
        }
    }

    @Override
    public void run() {
        // Apart, so that a flood of lookups cannot crowd out the connections.
        BoundedTable<Row> flows = new BoundedTable<>();
        BoundedTable<Row> lookups = new BoundedTable<>();
        List<String> caveats = LogReader.read(files, line -> {
            Flow flow = line.flow();
            String key = line.isLookup() ? flow.host() + " (dns)" : flow.destination();
            (line.isLookup() ? lookups : flows)
                    .row(key, () -> new Row(key, line))
                    .add(line);
        });
        caveats = lookups.withCaveat(flows.withCaveat(caveats));
        List<Row> rows = inOrder(flows, lookups);
        PrintWriter out = spec.commandLine().getOut();
        if (json) {
            List<StreamingJson.Fields> destinations =
                    rows.stream().map(Row::toJson).toList();
            StreamingJson.print(
                    new StreamingJson.Fields()
                            .with("destinations", destinations)
                            .with("warnings", caveats),
                    out);
        } else {
            print(rows, out);
        }
        caveats.forEach(caveat -> spec.commandLine().getErr().println("postern: " + caveat));
    }

    /** Lookups get a row only where they tell more than the host's connections do. */
    private static List<Row> inOrder(BoundedTable<Row> flows, BoundedTable<Row> lookups) {
        Set<@Nullable String> reached = new HashSet<>();
        flows.rows().forEach(row -> reached.add(row.flow.host()));
        return Stream.concat(flows.rows().stream(), lookups.rows().stream())
                .filter(row -> !row.lookup || row.denied + row.failed > 0 || !reached.contains(row.flow.host()))
                .sorted(Comparator.<Row>comparingLong(row -> -row.denied - row.wouldDeny)
                        .thenComparingLong(row -> -row.allowed)
                        .thenComparing(row -> row.destination))
                .toList();
    }

    private static void print(List<Row> rows, PrintWriter out) {
        int[] widths = HEADINGS.stream().mapToInt(String::length).toArray();
        for (Row row : rows) {
            List<String> cells = row.cells();
            for (int i = 0; i < widths.length; i++) {
                widths[i] = Math.max(widths[i], cells.get(i).length());
            }
        }
        Colours colours = Colours.forStdout();
        out.println(colours.bold(align(HEADINGS, widths)));
        for (Row row : rows) {
            String line = align(row.cells(), widths);
            out.println(
                    row.denied > 0 ? colours.red(line) : row.wouldDeny + row.failed > 0 ? colours.yellow(line) : line);
        }
    }

    private static String align(List<String> cells, int[] widths) {
        StringBuilder line = new StringBuilder(cells.getFirst());
        line.repeat(' ', widths[0] - line.length());
        for (int i = 1; i < widths.length - 1; i++) {
            line.repeat(' ', 2 + widths[i] - cells.get(i).length()).append(cells.get(i));
        }
        return line + "  " + cells.getLast();
    }
}
