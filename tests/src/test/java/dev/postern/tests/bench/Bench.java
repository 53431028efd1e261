package dev.postern.tests.bench;

import java.util.List;

/** Runs the sidecar against its peers in namespaces, and prints a Markdown table. tests/bench starts it. */
public final class Bench {
    static final int ROUNDS = Integer.getInteger("bench.rounds", 9);
    static final String JAVA_OPTIONS = System.getProperty("bench.javaOptions", "");

    private static final List<String> FOOTPRINT = List.of("start", "idle", "loaded", "held");

    private final List<String> rows;

    private Bench(List<String> rows) {
        this.rows = rows;
    }

    public static void main(String[] args) throws Exception {
        Bench bench = new Bench(List.of(args));
        System.out.println(
                "| Row | Contender | Median (lowest to highest) | Postern / this | CPU | First round |\n|---|---|---|---|---|---|");
        if (bench.rows.stream().anyMatch(row -> !FOOTPRINT.contains(row) && !row.matches("(node|rules).*"))) {
            Throughput.run(bench);
        }
        if (bench.wants("node-throughput")) {
            Throughput.behindGate(bench);
        }
        RuleRows.run(bench);
        if (bench.wants("node-neighbour")) {
            NeighbourRows.run(bench);
        }
        if (bench.wants("node-loops")) {
            LoopRows.run(bench);
        }
        NodeRows.run(bench);
        Footprint.run(bench);
        System.exit(0);
    }

    boolean wants(String row) {
        return rows.contains(row);
    }

    void print(String row, String contender, String figure) {
        print(row, contender, figure, Double.NaN, "", "");
    }

    void print(String row, String contender, String figure, double ratio, String cpu, String firstRound) {
        String relative =
                contender.startsWith(Contenders.POSTERN) || Double.isNaN(ratio) ? "" : Samples.rounded(ratio) + "x";
        System.out.println("| " + String.join(" | ", row, contender, figure, relative, cpu, firstRound) + " |");
    }
}
