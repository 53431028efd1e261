package dev.postern.probe;

import static java.util.stream.Collectors.joining;

import dev.postern.probe.Finding.CheckResult;
import dev.postern.probe.Proof.Outcome;
import dev.postern.probe.Proof.Section;
import dev.postern.probe.Proof.Standing;
import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;

/** A report as text, JSON and JUnit XML. {@code node} is empty if it is not known. */
record ReportFormats(Report report, String node, Instant time) {
    ReportFormats {
        time = time.truncatedTo(ChronoUnit.SECONDS);
    }

    /** Its last line is the verdict. */
    String text() {
        List<String> lines = new ArrayList<>();
        int width = report.findings().stream()
                .mapToInt(found -> found.check().target().length())
                .max()
                .orElse(0);
        for (Finding finding : report.findings()) {
            String open = finding.openFor() == null
                    ? ""
                    : (finding.result() == CheckResult.BLOCKED ? " (was open for " : " (open for ")
                            + seconds(finding.openFor()) + " s)";
            lines.add(pad(word(finding.result()), 7)
                    + pad(word(finding.check().kind()), 8)
                    + pad(finding.check().target(), width)
                    + finding.detail()
                    + open);
        }
        Proof proof = report.proof();
        for (Section section : proof == null ? List.<Section>of() : proof.sections()) {
            lines.add(section.label() + (!section.isRule() ? "" : section.isProven() ? ": proven" : ": not proven"));
            section.outcomes()
                    .forEach(each ->
                            lines.add("  " + pad(word(each.standing()), 8) + describe(each) + ": " + each.detail()));
        }
        lines.add("");
        String where = (node.isEmpty() ? "" : " on node " + node) + " at " + time + ".";
        lines.add(
                proof == null
                        ? "Probed" + where
                        : "Probed policy " + proof.revision() + " with guardrail " + proof.guardrailRevision() + where);
        if (proof != null) {
            lines.add(proof.summary());
        }
        report.unproven().forEach(gap -> lines.add("Unproven: " + gap));
        if (!report.fix().isEmpty()) {
            lines.add("Fix: " + report.fix());
        }
        lines.add(verdictLine());
        return lines.stream().map(line -> printable(line) + "\n").collect(joining());
    }

    private String verdictLine() {
        return "Verdict: " + report.verdict().words + ". " + report.cause();
    }

    private static String describe(Outcome outcome) {
        return outcome.kind().equals("none")
                ? outcome.target()
                : (outcome.mustWork() ? "allows " : "blocks ") + outcome.kind() + " " + outcome.target();
    }

    String json() {
        Proof proof = report.proof();
        return "{\"verdict\":" + quote(report.verdict().words.replace(' ', '-'))
                + ",\"exitCode\":" + report.verdict().exitCode
                + ",\"cause\":" + quote(report.cause())
                + (report.fix().isEmpty() ? "" : ",\"fix\":" + quote(report.fix()))
                + (node.isEmpty() ? "" : ",\"node\":" + quote(node))
                + ",\"time\":" + quote(time.toString())
                + ",\"unproven\":"
                + report.unproven().stream().map(ReportFormats::quote).collect(joining(",", "[", "]"))
                + ",\"checks\":"
                + report.findings().stream().map(ReportFormats::json).collect(joining(",", "[", "]"))
                + (proof == null ? "" : ",\"policy\":" + json(proof))
                + "}\n";
    }

    private static String json(Finding finding) {
        return "{\"kind\":" + quote(word(finding.check().kind()))
                + ",\"target\":" + quote(finding.check().target())
                + ",\"result\":" + quote(word(finding.result()))
                + ",\"detail\":" + quote(finding.detail())
                + (finding.openFor() == null ? "" : ",\"openSeconds\":" + seconds(finding.openFor()))
                + "}";
    }

    private static String json(Proof proof) {
        return "{\"revision\":" + quote(proof.revision())
                + ",\"guardrailRevision\":" + quote(proof.guardrailRevision())
                + ",\"seed\":" + proof.seed()
                + ",\"rules\":" + proof.rules()
                + ",\"rulesTried\":" + proof.rulesTried()
                + ",\"rulesProven\":" + proof.rulesProven()
                + ",\"checks\":"
                + proof.sections().stream()
                        .flatMap(section -> section.outcomes().stream().map(outcome -> json(section, outcome)))
                        .collect(joining(",", "[", "]"))
                + "}";
    }

    private static String json(Section section, Outcome outcome) {
        return "{\"rule\":" + quote(section.label())
                + ",\"kind\":" + quote(outcome.kind())
                + ",\"target\":" + quote(outcome.target())
                + ",\"expect\":" + quote(outcome.mustWork() ? "allow" : "deny")
                + ",\"result\":" + quote(word(outcome.standing()))
                + ",\"detail\":" + quote(outcome.detail())
                + "}";
    }

    private record Case(String group, String name, Standing standing, String detail) {}

    /** An unproven check is a skipped case. The verdict is a case too, so an inconclusive run never looks green. */
    String junit() {
        List<Case> cases = new ArrayList<>();
        boolean control = report.isControl();
        for (Finding finding : report.findings()) {
            boolean mustWork = finding.check().kind() == Check.Kind.ALLOWED || control;
            Standing standing = finding.result() == CheckResult.UNKNOWN
                    ? Standing.UNPROVEN
                    : finding.result() == (mustWork ? CheckResult.REACHED : CheckResult.BLOCKED)
                            ? Standing.PROVEN
                            : Standing.FAILED;
            cases.add(new Case(
                    "canaries",
                    word(finding.check().kind()) + " " + finding.check().target(),
                    standing,
                    finding.detail()));
        }
        Proof proof = report.proof();
        String properties = node.isEmpty() ? "" : property("node", node);
        if (proof != null) {
            proof.sections()
                    .forEach(section -> section.outcomes()
                            .forEach(each -> cases.add(
                                    new Case(section.label(), describe(each), each.standing(), each.detail()))));
            properties += property("revision", proof.revision())
                    + property("guardrailRevision", proof.guardrailRevision())
                    + property("seed", String.valueOf(proof.seed()))
                    + property("summary", proof.summary());
        }
        cases.add(new Case(
                "verdict",
                "verdict",
                report.verdict().exitCode == 0 ? Standing.PROVEN : Standing.FAILED,
                verdictLine()));
        List<Standing> standings = cases.stream().map(Case::standing).toList();
        return "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuite name=\"postern probe\" timestamp=\"" + time
                + "\" tests=\"" + cases.size()
                + "\" failures=\""
                + Collections.frequency(standings, Standing.FAILED)
                + "\" errors=\"0\" skipped=\""
                + Collections.frequency(standings, Standing.UNPROVEN)
                + "\">\n<properties>\n" + properties + "</properties>\n"
                + cases.stream().map(ReportFormats::xml).collect(joining())
                + "</testsuite>\n";
    }

    private static String property(String name, String value) {
        return "<property name=\"" + name + "\" value=\"" + escape(value) + "\"/>\n";
    }

    private static String xml(Case each) {
        String detail = escape(each.detail());
        String result = switch (each.standing()) {
            case PROVEN -> "<system-out>" + detail + "</system-out>";
            case FAILED -> "<failure message=\"" + detail + "\"/>";
            case UNPROVEN -> "<skipped message=\"" + detail + "\"/>";
        };
        return "<testcase classname=\"" + escape(each.group()) + "\" name=\"" + escape(each.name()) + "\">" + result
                + "</testcase>\n";
    }

    /** Rounded up: a target that was open at all was not open for 0.0 s. */
    private static String seconds(Duration time) {
        long tenths = time.toMillis() / 100 + 1;
        return tenths / 10 + "." + tenths % 10;
    }

    private static String word(Enum<?> value) {
        return value.name().toLowerCase(Locale.ROOT);
    }

    private static String pad(String text, int width) {
        return text + " ".repeat(width - text.length() + 2);
    }

    private static String printable(String text) {
        return text.replaceAll("\\p{C}", "?");
    }

    private static String quote(String text) {
        return '"' + printable(text).replace("\\", "\\\\").replace("\"", "\\\"") + '"';
    }

    private static String escape(String text) {
        return printable(text)
                .replace("&", "&amp;")
                .replace("<", "&lt;")
                .replace(">", "&gt;")
                .replace("\"", "&quot;");
    }
}
