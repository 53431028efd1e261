package dev.postern.control.opensandbox;

import dev.postern.policy.Decider;
import dev.postern.policy.Flow;
import dev.postern.policy.Policy;
import dev.postern.policy.PolicyStack;
import dev.postern.policy.Reason;
import dev.postern.policy.Rule;
import dev.postern.policy.Surroundings;
import dev.postern.proxy.EnforcementException;
import dev.postern.proxy.Sidecar;
import java.time.Instant;
import java.util.List;
import java.util.stream.Stream;

/** Makes one guardrail of --guardrail, deny.always, the port cap and the blocks on encrypted DNS. */
final class Guardrails {
    private record Denies(Policy platform, List<Rule> deniedAlways, List<Rule> portCap) {
        Policy merged(List<Rule> more) {
            List<Rule> all = Stream.of(platform.deny(), deniedAlways, portCap, more)
                    .flatMap(List::stream)
                    .toList();
            return platform.withRules(platform.allow(), all, List.of());
        }

        Decider decider(Surroundings pod) {
            return new Decider(Policy.EMPTY, merged(List.of()), pod);
        }
    }

    private final List<Rule> blocks;
    private Denies sources;

    /** It leaves out the blocks, which are about the workload's DNS and not about the sidecar's own calls. */
    private volatile Decider operators;

    Guardrails(Policy platform, List<Rule> deniedAlways, List<Rule> portCap, List<Rule> blocks) {
        this.sources = new Denies(platform, deniedAlways, portCap);
        this.blocks = blocks;
        this.operators = sources.decider(Surroundings.USUAL);
    }

    /** Call it once the sidecar runs. Rules for the API server and for Services need to know the pod. */
    synchronized void placeIn(Surroundings pod) {
        operators = sources.decider(pod);
    }

    synchronized Policy merged() {
        return sources.merged(blocks);
    }

    synchronized void setPlatform(Policy next, Sidecar sidecar) throws EnforcementException {
        change(new Denies(next, sources.deniedAlways(), sources.portCap()), sidecar);
    }

    synchronized void setDeniedAlways(List<Rule> next, Sidecar sidecar) throws EnforcementException {
        change(new Denies(sources.platform(), next, sources.portCap()), sidecar);
    }

    synchronized void setPortCap(List<Rule> next, Sidecar sidecar) throws EnforcementException {
        change(new Denies(sources.platform(), sources.deniedAlways(), next), sidecar);
    }

    /** Whether the operator has denied this, so that a URL chosen by a sandbox's user may not lead there either. */
    boolean forbid(Flow flow) {
        Decider now = operators;
        PolicyStack left = now.stack().at(Instant.now());
        if (!left.equals(now.stack())) {
            now = new Decider(left, now.surroundings());
        }
        Reason denial = now.connect(flow).denial();
        return denial instanceof Reason.Guardrail
                || denial instanceof Reason.Quarantine
                || !now.ceilingsLeaveOpen(flow);
    }

    private void change(Denies next, Sidecar sidecar) throws EnforcementException {
        sidecar.applyGuardrail(next.merged(blocks));
        sources = next;
        operators = next.decider(operators.surroundings());
    }
}
