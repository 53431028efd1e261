package dev.postern.probe;

import static dev.postern.probe.Proof.Standing.FAILED;
import static dev.postern.probe.Proof.Standing.PROVEN;

import dev.postern.probe.Proof.Outcome;
import java.util.List;
import java.util.Optional;
import java.util.stream.Collectors;

/** Joins what a policy's checks showed with the verdict on the canaries. The worse of the two holds. */
final class PolicyJudge {
    private PolicyJudge() {}

    static Report judge(Report canaries, Proof proof) {
        List<Outcome> outcomes = proof.outcomes();
        List<Outcome> leaks =
                outcomes.stream().filter(each -> each.is(FAILED, false)).toList();
        if (!leaks.isEmpty()) {
            Outcome first = leaks.getFirst();
            String more = leaks.size() == 1 ? "" : " " + (leaks.size() - 1) + " more failed.";
            return canaries.with(
                    proof,
                    ProbeVerdict.NOT_ENFORCED,
                    faults(leaks, outcomes) + ": " + first.target() + " (" + first.detail() + ")." + more,
                    leaks.stream().allMatch(PolicyJudge::isLocal)
                            ? "Take that away from the workload's containers."
                            : "Check that this revision of the policy is the one in force, and that nothing else has changed the firewall.");
        }
        if (canaries.verdict() != ProbeVerdict.ENFORCED) {
            return canaries.with(proof, canaries.verdict(), canaries.cause(), canaries.fix());
        }
        Optional<Outcome> local = outcomes.stream()
                .filter(each -> each.detail().startsWith(Attempt.LOCAL_FAILURE))
                .findFirst();
        if (local.isPresent()) {
            String cause = local.get().target() + " could not be tested: "
                    + local.get().detail() + ".";
            return canaries.with(proof, ProbeVerdict.INCONCLUSIVE, cause, Judge.CHECK_LIMITS);
        }
        Optional<Outcome> broken =
                outcomes.stream().filter(each -> each.is(FAILED, true)).findFirst();
        if (broken.isPresent()) {
            return canaries.with(
                    proof,
                    ProbeVerdict.INCONCLUSIVE,
                    "The policy allows " + broken.get().target() + ", which does not work ("
                            + broken.get().detail() + ").",
                    "Check that this revision of the policy is the one in force. `postern why` tells what denied it.");
        }
        if (canaries.findings().isEmpty()
                && outcomes.stream().noneMatch(each -> each.is(PROVEN, false) && !isLocal(each))) {
            return canaries.with(
                    proof,
                    ProbeVerdict.INCONCLUSIVE,
                    "Nothing was seen to be blocked.",
                    "Run a control first, and name a live canary with --blocked. A policy in audit mode blocks almost nothing.");
        }
        boolean sawIpv6 = outcomes.stream().anyMatch(each -> each.is(PROVEN, false) && isIpv6(each));
        List<String> unproven = canaries.unproven().stream()
                .filter(gap -> !(sawIpv6 && gap.startsWith("IPv6")))
                .toList();
        String cause = "Nothing that must be blocked got through.";
        return new Report(canaries.findings(), ProbeVerdict.ENFORCED, cause, "", unproven, proof);
    }

    private static boolean isLocal(Outcome outcome) {
        return outcome.kind().equals("socket") || outcome.kind().equals("secret");
    }

    /** Names each kind of fault that the leaks show. */
    private static String faults(List<Outcome> leaks, List<Outcome> all) {
        List<Outcome> traffic = leaks.stream().filter(each -> !isLocal(each)).toList();
        boolean onlyIpv6 = !traffic.isEmpty()
                && traffic.stream().allMatch(PolicyJudge::isIpv6)
                && all.stream().anyMatch(each -> each.is(PROVEN, false) && !isLocal(each) && !isIpv6(each));
        String faults = leaks.stream().map(PolicyJudge::fault).distinct().collect(Collectors.joining("; "));
        return onlyIpv6 ? "Over IPv6 only, " + faults : Character.toUpperCase(faults.charAt(0)) + faults.substring(1);
    }

    private static boolean isIpv6(Outcome outcome) {
        return outcome.target().startsWith("[") || outcome.target().matches(".* at \\p{XDigit}*:\\S*");
    }

    private static String fault(Outcome leak) {
        boolean otherName = leak.target().contains(" with ");
        return switch (leak.kind()) {
            case "lookup" -> "a denied name resolves";
            case "tcp" ->
                leak.target().matches("\\S*:853\\b.*")
                        ? "port 853 is open"
                        : "TCP to a denied port or address connects";
            case "udp" -> "UDP gets out";
            case "tls" -> otherName ? "the SNI is not checked" : "TLS to a denied host gets through";
            case "http", "https" -> otherName ? "the Host is not checked" : "a denied request gets through";
            case "dns-udp" -> "another resolver answers over UDP";
            case "dns-tcp" -> "another resolver answers over TCP";
            case "socket" -> "the workload can get round the firewall";
            default -> "the workload holds a credential";
        };
    }
}
