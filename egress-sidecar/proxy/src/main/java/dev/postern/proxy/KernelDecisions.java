package dev.postern.proxy;

import dev.postern.policy.Address;
import dev.postern.policy.AddressKind;
import dev.postern.policy.Decider;
import dev.postern.policy.Flow;
import dev.postern.policy.Reason;
import dev.postern.policy.Route;
import dev.postern.policy.Verdict;
import dev.postern.proxy.firewall.PacketLog;
import dev.postern.proxy.ledger.Attribution;
import dev.postern.proxy.ledger.Ledger;
import dev.postern.proxy.log.Decision;
import dev.postern.proxy.log.DecisionLog;
import java.util.function.Supplier;

/** Logs what the kernel did with a flow, with the name and the reason that the kernel does not know. */
final class KernelDecisions implements PacketLog.Listener {
    private final Supplier<Decider> policy;
    private final Ledger ledger;
    private final DecisionLog log;

    KernelDecisions(Supplier<Decider> policy, Ledger ledger, DecisionLog log) {
        this.policy = policy;
        this.ledger = ledger;
        this.log = log;
    }

    @Override
    public void settled(Flow bare, boolean passed) {
        Attribution found = Attribution.of(policy.get(), ledger, bare);
        Verdict verdict = found.verdict();
        String name = found.flow().host();
        if (passed && name != null && bare.address() != null) {
            // This keeps the ledger's entry until the next conntrack listing shows that a flow uses it.
            ledger.use(name, bare.address());
        }
        if (passed && verdict instanceof Verdict.Deny) {
            // An address rule or the default passed it, whatever name the address once had.
            Verdict nameless = policy.get().connect(bare);
            log.log(Decision.connect(
                    bare, nameless instanceof Verdict.Pass ? nameless : new Verdict.Allow(null, Route.KERNEL)));
        } else if (!passed && verdict instanceof Verdict.Pass) {
            log.log(Decision.connect(found.flow(), new Verdict.Deny(whyRefused(found.flow()))));
        } else {
            log.log(Decision.connect(found.flow(), verdict));
        }
    }

    @Override
    public void unreported(long count, boolean passed) {
        log.suppressed(passed ? "allow" : "deny", count);
    }

    /**
     * Why the kernel refused a flow that the policy allows: it went to a resolver inside the pod, or it began under an
     * earlier policy.
     */
    private Reason whyRefused(Flow flow) {
        Address address = flow.address();
        AddressKind kind = address == null
                ? AddressKind.PUBLIC
                : policy.get().surroundings().kindOf(address);
        return kind == AddressKind.LOOPBACK || kind == AddressKind.OWN ? new Reason.DnsPort() : new Reason.Outdated();
    }
}
