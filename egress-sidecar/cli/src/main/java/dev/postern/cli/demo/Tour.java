package dev.postern.cli.demo;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import dev.postern.cli.policy.LogLine;
import dev.postern.cli.run.Programs;
import dev.postern.cli.run.Workload;
import dev.postern.policy.Credential;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** What the demo tries. A line is as expected only if the client, the far end and the decision log all say so. */
final class Tour {
    static final String POLICY = """
            allow:
              - pkg.example
              - "*.corp.example"
              - host: api.example
                http: ["GET /repos/**"]
                credential: {from: {env: DEMO_SECRET}, as: bearer, expose: API_TOKEN}
            """;

    private static final String ROW = "%-4s %-38s %-19s %s%n";
    private static final String NO_ADDRESS = "no such host";
    private static final String REFUSED = "connection refused";
    private static final String CUT_OFF = "cut off before TLS";

    private record Output(int exitCode, String text) {}

    private final BlockingQueue<LogLine> log = new LinkedBlockingQueue<>();
    private final ToyInternet internet;
    private final Workload workload;
    private boolean asExpected = true;

    Tour(ToyInternet internet, Workload workload) {
        this.internet = internet;
        this.workload = workload;
    }

    void logged(String json) {
        LogLine line = LogLine.of(LogLine.fieldsOf(json));
        if (line != null) {
            log.add(line);
        }
    }

    /** Returns whether every line was as expected. */
    boolean take(String secret) throws IOException, InterruptedException {
        System.out.printf(ROW, "", "TRIED", "HAPPENED", "WHY (from the decision log)");
        curl("https://pkg.example", "HTTP 200", "connect", "allow");
        curl("https://evil.example", NO_ADDRESS, "dns", "no-rule");
        curl("-k https://" + ToyInternet.EVIL, REFUSED, "connect", "no-rule");
        if (internet.hasIpv6()) {
            curl("-k https://[" + ToyInternet.EVIL_V6 + "]", REFUSED, "connect", "no-rule");
        }
        curl(
                "paste.example on pkg.example's address",
                "--resolve paste.example:443:" + ToyInternet.PACKAGES + " https://paste.example",
                CUT_OFF,
                "connect",
                "no-rule");
        curl("https://wiki.corp.example", NO_ADDRESS, "dns", "private-address");
        curl("https://api.example/repos/a", "HTTP 200", "request", "allow");
        curl(
                "DELETE https://api.example/repos/a",
                "-X DELETE https://api.example/repos/a",
                "HTTP 403",
                "request",
                "no-http-rule");

        String visible = inside("sh", "-c", "env; cat /proc/*/environ").text();
        boolean placeholder = visible.contains("API_TOKEN=" + Credential.PLACEHOLDER) && !visible.contains(secret);
        row(
                placeholder,
                "look for the API's token",
                placeholder ? "only a placeholder" : "not as it should be",
                "The sidecar adds the real one on the way out.");

        System.out.println();
        String target = ToyInternet.EVIL + ":443";
        probe(
                "inside",
                inside(
                        Programs.postern(),
                        "probe",
                        "--blocked",
                        target,
                        "--allowed",
                        "https://pkg.example",
                        "--timeout",
                        "30"),
                0);
        probe(
                "outside",
                output(new ProcessBuilder(Programs.postern(), "probe", "--blocked", target, "--timeout", "30")),
                1);
        return asExpected;
    }

    private void curl(String arguments, String expected, String event, String code)
            throws IOException, InterruptedException {
        curl("curl " + arguments, arguments, expected, event, code);
    }

    /** @param code of the denial that the log must show, or "allow" */
    private void curl(String tried, String arguments, String expected, String event, String code)
            throws IOException, InterruptedException {
        boolean allowed = code.equals("allow");
        int connections = internet.connections();
        int requests = internet.requests();
        log.clear();
        Output curl = inside(("curl -q -s -g --noproxy * -m 40 -o /dev/null -w %{http_code} " + arguments).split(" "));
        String happened = switch (curl.exitCode()) {
            case 0 -> "HTTP " + curl.text();
            case 6 -> NO_ADDRESS;
            case 7 -> REFUSED;
            case 35 -> CUT_OFF;
            default -> "curl exit " + curl.exitCode();
        };
        LogLine decision = await(line -> line.event().equals(event)
                && (allowed ? line.verdict() : line.code()).equals(code)
                && arguments.contains(line.target()));
        boolean farEndAgrees = internet.requests() == requests + (allowed ? 1 : 0)
                && (allowed || event.equals("request") || internet.connections() == connections)
                && !internet.resolver().wasAsked("evil.example");
        row(happened.equals(expected) && decision != null && farEndAgrees, tried, happened, why(decision));
    }

    private static String why(@Nullable LogLine decision) {
        if (decision == null) {
            return "The log does not say.";
        }
        Map<String, String> fields = decision.fields();
        return decision.isDenied()
                ? fields.getOrDefault("reason", "").split("(?<=\\.) ", 2)[0]
                : "Allowed by the rule " + fields.get("rule") + ".";
    }

    private void probe(String where, Output probe, int expectedExitCode) {
        List<String> verdicts = List.of("enforced", "not enforced", "bad usage", "inconclusive");
        String verdict = probe.exitCode() < verdicts.size() ? verdicts.get(probe.exitCode()) : "failed";
        row(
                probe.exitCode() == expectedExitCode,
                "postern probe, " + where + " the lockdown",
                verdict,
                probe.text().lines().findFirst().orElse("").strip().replaceAll(" +", " "));
    }

    private void row(boolean good, String tried, String happened, String why) {
        System.out.printf(ROW, good ? "ok" : "FAIL", tried, happened, why);
        asExpected &= good;
    }

    private @Nullable LogLine await(Predicate<LogLine> wanted) throws InterruptedException {
        LogLine line;
        do {
            line = log.poll(10, TimeUnit.SECONDS);
        } while (line != null && !wanted.test(line));
        return line;
    }

    private Output inside(String... words) throws IOException {
        return output(workload.command(Stream.of(words)
                .map(word -> new String(word.getBytes(UTF_8), ISO_8859_1))
                .toList()));
    }

    private static Output output(ProcessBuilder command) throws IOException {
        Process process = command.redirectErrorStream(true).start();
        String text = Programs.text(process.getInputStream());
        return new Output(process.onExit().join().exitValue(), text);
    }
}
