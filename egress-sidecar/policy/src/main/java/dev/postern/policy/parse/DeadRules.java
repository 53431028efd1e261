package dev.postern.policy.parse;

import dev.postern.policy.Action;
import dev.postern.policy.AddressKind;
import dev.postern.policy.AddressRange;
import dev.postern.policy.HostPattern;
import dev.postern.policy.Ports;
import dev.postern.policy.Protocol;
import dev.postern.policy.Rule;

/** Finds a rule, or a part of one, that can never take effect. */
final class DeadRules {
    private DeadRules() {}

    static void check(Action action, Rule rule, Node.Scalar host, Problems problems) {
        if (isOnly(rule.ports(), 53)) {
            problems.error(
                    host,
                    "Port 53 always goes to the sidecar's own DNS, so this rule can never match.",
                    "Remove it. Names are looked up when a rule allows them; --dns-upstream picks the resolver.");
        }
        if (rule.terms().maxUpload() != null && (rule.direct() || rule.target() instanceof AddressRange)) {
            problems.error(
                    host,
                    "Address, direct and UDP rules pass in the kernel, where maxUpload cannot count.",
                    "Name the host in a TCP rule that is not direct, or remove maxUpload.");
        }
        if (rule.raw()) {
            checkRaw(action, rule, host, problems);
        }
        switch (rule.target()) {
            case AddressRange range -> checkAddress(action, rule, range, host, problems);
            case HostPattern pattern -> checkName(action, rule, pattern, host, problems);
        }
    }

    private static void checkRaw(Action action, Rule rule, Node.Scalar host, Problems problems) {
        if (action == Action.DENY) {
            problems.error(host, "A deny rule covers a port whatever is sent on it.", "Use protocol: tcp.");
        } else if (rule.target() instanceof AddressRange) {
            problems.error(host, "raw applies to names; an address rule never needs a name.", "Use protocol: tcp.");
        } else if (rule.inspected()) {
            problems.error(
                    host,
                    "A raw rule relays bytes unread, so " + fields(rule) + " cannot apply.",
                    "Remove protocol: raw, or remove " + fields(rule) + ".");
        } else if (rule.direct()) {
            problems.error(
                    host,
                    "A direct rule passes in the kernel, so it already needs no SNI or Host.",
                    "Remove direct to have the proxy relay it, or remove protocol: raw.");
        }
    }

    private static void checkAddress(
            Action action, Rule rule, AddressRange range, Node.Scalar host, Problems problems) {
        if (rule.mayBePrivate()) {
            problems.error(host, "private applies to names; an address rule needs none.", "Remove private.");
        }
        if (rule.inspected()) {
            problems.error(
                    host,
                    "An address rule passes in the kernel, where " + fields(rule) + " cannot apply.",
                    "Name the host, with private: true if its address is private.");
        }
        if (action == Action.DENY
                && AddressKind.of(range.first()) == AddressKind.LOOPBACK
                && AddressKind.of(range.last()) == AddressKind.LOOPBACK) {
            problems.warn(host, "Loopback never leaves the pod and is never filtered.", "Remove the rule.");
        }
    }

    private static void checkName(Action action, Rule rule, HostPattern pattern, Node.Scalar host, Problems problems) {
        if (pattern.isAny()) {
            checkAnyHost(action, rule, host, problems);
        }
        if (rule.inspected() && !rule.protocols().contains(Protocol.TCP)) {
            problems.error(
                    host,
                    "UDP passes in the kernel, where " + fields(rule) + " cannot apply.",
                    "Remove protocol: udp, or remove " + fields(rule) + ".");
        } else if (rule.inspected() && rule.direct()) {
            problems.error(
                    host,
                    "A direct rule passes in the kernel, where " + fields(rule) + " cannot apply.",
                    "Remove direct, or remove " + fields(rule) + ".");
        }
        if (rule.credential() != null && isOnly(rule.ports(), 80)) {
            problems.error(
                    host, "A credential is sent only over TLS, and port 80 is plain HTTP.", "Use port 443 instead.");
        }
        if (action == Action.DENY
                && pattern.hasInnerStar()
                && pattern.toString().matches("\\*[a-z0-9][^*.]*\\.[^*.]+")) {
            String rest = pattern.name().substring(1);
            problems.warn(
                    host,
                    "This * never crosses a dot, so names such as www." + rest + " are not denied.",
                    "To deny them, add \"*." + rest + "\".");
        }
        if (!pattern.wildcard() && !pattern.isAny() && pattern.name().indexOf('.') < 0) {
            problems.warn(
                    host,
                    "A rule matches the full name that is looked up, and this name has no domain.",
                    Preset.named(pattern.name()) != null
                            ? "For the preset, write preset: " + pattern.name() + "."
                            : "Write it in full, as in " + pattern.name() + ".default.svc.cluster.local.");
        }
    }

    private static void checkAnyHost(Action action, Rule rule, Node.Scalar host, Problems problems) {
        if (action == Action.DENY && !rule.limitsRequests()) {
            problems.error(host, "A lone * in a deny rule needs http.", "Remove it. The default is to deny.");
        } else if (rule.http().isEmpty() && !rule.requests().read()) {
            problems.error(
                    host,
                    "A lone * needs access or http.",
                    "Write {host: \"*\", access: read}. To allow everything on every host, set default: allow.");
        } else if (!rule.credentials().isEmpty()) {
            problems.error(
                    host, "This would send the credential to every host.", "Give it a rule that names its host.");
        } else if (rule.mayBePrivate()) {
            problems.error(host, "A lone * is any public name.", "Remove private, and name the private hosts.");
        }
    }

    /** What makes the rule inspected. */
    private static String fields(Rule rule) {
        return rule.requests().isEmpty() ? "http and credential" : "access, git, mcp and graphql";
    }

    private static boolean isOnly(Ports ports, int port) {
        return ports.ranges().getFirst().first() == port
                && ports.ranges().getLast().last() == port;
    }
}
