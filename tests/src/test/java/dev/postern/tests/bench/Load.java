package dev.postern.tests.bench;

import java.util.ArrayList;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** The clients. A run in which anything failed is an error, never a figure. */
final class Load {
    static final int SECONDS = Integer.getInteger("bench.seconds", 2);

    /** So much work, in the row's unit, in so long. */
    record Work(double amount, double seconds) {}

    interface Client {
        Work run(Rig rig);
    }

    private Load() {}

    /** In gigabits. */
    static Work download(Rig rig, String origin) {
        String report = rig.lab
                .curl("-kf", "-o", "/dev/null", "-w", "%{size_download} %{time_total}", origin + "/bulk")
                .ok();
        if (number(report, "(\\d+) ") != Rig.BULK_BYTES) {
            throw new AssertionError("a short download through " + rig.name + ": " + report);
        }
        return new Work(Rig.BULK_BYTES * 8 / 1e9, number(report, " ([\\d.]+)"));
    }

    /** In thousands of requests, over 32 connections. */
    static Work requests(Rig rig, String url, String... options) {
        return requests(wrk(rig, 32, url, options));
    }

    static Work requests(String report) {
        requireSuccess(report);
        return new Work(number(report, "(\\d+) requests in") / 1e3, number(report, "requests in ([\\d.]+)s"));
    }

    /** The median and the 99th percentile, in microseconds, of requests made one at a time. */
    static List<Double> latency(Rig rig, String url) {
        return percentiles(wrk(rig, 1, url, "--latency"));
    }

    static List<Double> percentiles(String report) {
        requireSuccess(report);
        return List.of(microseconds(report, "50%"), microseconds(report, "99%"));
    }

    /** In thousands of queries. */
    static Work lookups(Rig rig) {
        String names = rig.lab.write("queries", Rig.NAMED + " A\n").toString();
        String report = rig.lab
                .workload("dnsperf", "-s", rig.lab.nameServer(), "-d", names, "-l", "" + SECONDS, "-q", "32")
                .run()
                .ok();
        if (number(report, "Queries lost:\\s+(\\d+)") > 0) {
            throw new AssertionError("lost queries with " + rig.name + ":\n" + report);
        }
        return new Work(number(report, "NOERROR (\\d+)") / 1e3, number(report, "Run time \\(s\\):\\s+([\\d.]+)"));
    }

    private static String wrk(Rig rig, int connections, String url, String... options) {
        List<String> words =
                new ArrayList<>(List.of("wrk", "-t1", "-c" + connections, "-d" + SECONDS, "--timeout=10s"));
        words.addAll(List.of(options));
        words.add(url);
        return requireSuccess(
                rig.lab.workload(words.toArray(String[]::new)).run().ok());
    }

    private static String requireSuccess(String report) {
        if (report.contains("Non-2xx") || report.contains("Socket errors")) {
            throw new AssertionError("failed requests:\n" + report);
        }
        return report;
    }

    private static double microseconds(String report, String percentile) {
        String value = " " + percentile + "\\s+([\\d.]+)";
        return number(report, value)
                * (Pattern.compile(value + "us").matcher(report).find() ? 1 : 1000);
    }

    private static double number(String report, String pattern) {
        Matcher matcher = Pattern.compile(pattern).matcher(report);
        if (!matcher.find()) {
            throw new AssertionError("no match for " + pattern + " in:\n" + report);
        }
        return Double.parseDouble(matcher.group(1));
    }
}
