package dev.postern.probe;

import static dev.postern.probe.ProbeVerdict.CONTROL_PASSED;
import static dev.postern.probe.ProbeVerdict.ENFORCED;
import static dev.postern.probe.ProbeVerdict.INCONCLUSIVE;
import static dev.postern.probe.ProbeVerdict.NOT_ENFORCED;

import dev.postern.probe.Check.Kind;
import dev.postern.probe.Finding.CheckResult;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/** Turns findings into a verdict with its likely cause and fix. */
final class Judge {
    static final String CHECK_LIMITS = "Check this pod's limits on open files, processes and memory.";

    private Judge() {}

    static Report couldNotRun(Throwable failure) {
        return new Report(List.of(), INCONCLUSIVE, "The probe could not run: " + failure + ".", CHECK_LIMITS);
    }

    /** {@code ipv6Untested}: the pod has an IPv6 address, and no canary does. */
    static Report lockdown(List<Finding> findings, boolean afterControl, boolean ipv6Untested) {
        List<Finding> canaries = findings.stream()
                .filter(found -> found.check().kind() != Kind.ALLOWED)
                .toList();
        Optional<Finding> leak = first(canaries, CheckResult.REACHED);
        if (leak.isPresent()) {
            return notEnforced(
                    findings, leak.get(), first(canaries, CheckResult.BLOCKED).isPresent());
        }
        Optional<Finding> unknown = first(canaries, CheckResult.UNKNOWN);
        if (unknown.isPresent()) {
            String cause = unknown.get().check().target() + " could not be tested: "
                    + unknown.get().detail() + ".";
            return new Report(findings, INCONCLUSIVE, cause, fixFor(unknown.get()));
        }
        Optional<Finding> broken = first(findings, CheckResult.FAILED);
        if (broken.isPresent()) {
            String cause = broken.get().check().target()
                    + " should work and does not, so this pod may have no network at all.";
            return new Report(findings, INCONCLUSIVE, cause, "Allow it in the policy, and check that it is up.");
        }
        List<String> unproven = new ArrayList<>();
        if (!afterControl && !canaries.isEmpty()) {
            unproven.add(
                    "that the canaries are alive. A dead one looks blocked, and no control has reached them from outside the lockdown.");
        }
        if (ipv6Untested && !canaries.isEmpty()) {
            unproven.add("IPv6. This pod has an IPv6 address; add a canary that has one too.");
        }
        return new Report(findings, ENFORCED, "Everything that must be blocked is blocked.", "", unproven, null);
    }

    static Report control(List<Finding> findings) {
        Optional<Finding> dead = first(findings, CheckResult.FAILED);
        if (dead.isEmpty()) {
            return new Report(findings, CONTROL_PASSED, "Every canary can be reached from outside the lockdown.", "");
        }
        return new Report(
                findings,
                INCONCLUSIVE,
                "The control, outside the lockdown, cannot reach "
                        + dead.get().check().target() + ", so its being blocked would prove nothing.",
                "Choose a canary that this cluster can reach on all its addresses, and check that the lockdown does not cover the control pod.");
    }

    private static Report notEnforced(List<Finding> findings, Finding leak, boolean othersBlocked) {
        String target = leak.check().target();
        String cause = switch (leak.check().kind()) {
            case TCP, ALLOWED -> "A TCP handshake with " + target + " completed.";
            case NAME -> target + " resolves, so data can leave inside DNS queries.";
            case RESOLVER -> target + " answered over UDP.";
        };
        String fix;
        if (leak.check().kind() == Kind.NAME) {
            fix = "Filter DNS by name, which a NetworkPolicy cannot do, or remove the rule that allows this name.";
        } else if (othersBlocked || leak.attempt().outcome() == Attempt.Reach.PARTLY_REACHED) {
            fix =
                    "The lockdown has a gap. Look for a rule that allows this target, and check that the rules cover UDP, IPv4 and IPv6.";
        } else {
            fix =
                    "Probably nothing locks this pod down. Check that the policy selects its labels and namespace, that it is"
                            + " not in audit mode, that no other policy allows more, and that the CNI enforces NetworkPolicy."
                            + " If new pods are locked down late, raise --settle (settleSeconds in the chart).";
        }
        return new Report(findings, NOT_ENFORCED, cause, fix);
    }

    private static String fixFor(Finding unknown) {
        if (unknown.detail().contains(Attempt.LOCAL_FAILURE)) {
            return CHECK_LIMITS;
        }
        return unknown.check().kind() == Kind.TCP
                ? "Give the canary by its address: a lockdown that filters DNS hides its name."
                : "Name a working resolver, and a --blocked-name that it knows.";
    }

    private static Optional<Finding> first(List<Finding> findings, CheckResult result) {
        return findings.stream().filter(finding -> finding.result() == result).findFirst();
    }
}
