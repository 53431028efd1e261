package dev.postern.probe;

import java.util.List;
import org.jspecify.annotations.Nullable;

/** What a run found. {@code fix} is empty when there is nothing to fix, and {@code proof} is null without a policy. */
record Report(
        List<Finding> findings,
        ProbeVerdict verdict,
        String cause,
        String fix,
        List<String> unproven,
        @Nullable Proof proof) {
    Report(List<Finding> findings, ProbeVerdict verdict, String cause, String fix) {
        this(findings, verdict, cause, fix, List.of(), null);
    }

    /** Only a control must reach its canaries, so only there can one fail. */
    boolean isControl() {
        return verdict == ProbeVerdict.CONTROL_PASSED
                || findings.stream()
                        .anyMatch(found -> found.check().kind() != Check.Kind.ALLOWED
                                && found.result() == Finding.CheckResult.FAILED);
    }

    Report with(Proof added, ProbeVerdict newVerdict, String newCause, String newFix) {
        return new Report(findings, newVerdict, newCause, newFix, List.of(), added);
    }
}
