package dev.postern.proxy.relay;

import dev.postern.policy.AddressRange;
import dev.postern.policy.Flow;
import dev.postern.policy.Reason;
import dev.postern.policy.Route;
import dev.postern.policy.Rule;
import dev.postern.policy.Verdict;
import dev.postern.proxy.log.Decision;

/** The proxy's decision on a connection or a request: the flow that was judged, and its verdict. */
sealed interface Ruling {
    Flow flow();

    Verdict verdict();

    /** Its line in the log, as a decision on a connection. */
    default Decision describe() {
        return Decision.connect(flow(), verdict());
    }

    /** How the flow was identified. It says where the proxy may dial, and what to judge again when the policy changes. */
    enum Basis {
        /** The client gave a name, and the address was resolved for it. */
        CONFIRMED_NAME,
        /** The client gave a name but another address, so the proxy resolves the name itself. */
        NAME_ALONE,
        /** The client gave a name, and an address that it may reach without one. */
        OPEN_ADDRESS,
        /** The client gave no name, and the address was resolved for an allowed one. */
        LEDGER,
        /** The client's ClientHello had no SNI, and the address was resolved for a host in the cluster. */
        CLUSTER_HOST,
        /** There is no name, so only the address was judged. */
        NAMELESS
    }

    /** Nothing is dialled for the workload without one. */
    record Permit(Flow flow, Verdict.Pass verdict, Basis basis) implements Ruling {
        boolean inspected() {
            return verdict.route() == Route.INSPECT;
        }

        /** What may be dialled. Where only the address was judged, the name must not choose the destination. */
        Flow target() {
            Rule rule = verdict.decidingRule();
            boolean byAddress = basis == Basis.OPEN_ADDRESS || (rule != null && rule.target() instanceof AddressRange);
            return byAddress ? Flow.tcp(null, flow.address(), flow.port()) : flow;
        }
    }

    record Refusal(Flow flow, Verdict.Deny verdict) implements Ruling {
        Refusal(Flow flow, Reason reason) {
            this(flow, new Verdict.Deny(reason));
        }
    }

    static Ruling of(Flow flow, Verdict verdict, Basis basis) {
        return switch (verdict) {
            case Verdict.Pass pass -> new Permit(flow, pass, basis);
            case Verdict.Deny deny -> new Refusal(flow, deny);
        };
    }
}
