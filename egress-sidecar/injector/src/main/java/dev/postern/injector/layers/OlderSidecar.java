package dev.postern.injector.layers;

import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.postern.injector.pod.Downgrade;
import dev.postern.injector.pod.JsonTrees;
import dev.postern.injector.pod.NamedPolicy;
import dev.postern.injector.pod.PodDocument;
import dev.postern.policy.AddressRange;
import dev.postern.policy.Breach;
import dev.postern.policy.Ceiling;
import dev.postern.policy.HostPattern;
import dev.postern.policy.PolicyStack;
import dev.postern.policy.Rule;
import dev.postern.policy.Surroundings;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The layers of a pod whose sidecar knows a guardrail only as a list of denies. It gets every guardrail's denies, and a
 * deny for each of its rules that a ceiling might cut down. Where that is not enough, it is closed. It gets no grant,
 * which it could not end by itself, and none of the guardrails' allows.
 */
record OlderSidecar(List<Guardrail> guardrails, PolicyStack stack, Surroundings surroundings) {
    static final PodDocument CLOSED =
            NamedPolicy.compile("guardrail", Guardrail.closing()).document();

    /** @param policyIsKnown false if the controller cannot tell what the pod's policy opens */
    PodLayers layers(
            List<String> labels,
            boolean policyIsKnown,
            List<Breach> breaches,
            boolean hasGrants,
            List<String> earlierWarnings) {
        List<Rule> cut = Stream.concat(breaches.stream().map(Breach::rule).filter(Objects::nonNull), mayBeAliases())
                .toList();
        boolean mustClose =
                closesAll() || (!stack.ceilings().isEmpty() && (!policyIsKnown || needsCeilingAtRunTime(breaches)));
        PodDocument document = mustClose ? null : denying(cut);
        List<String> warnings = new ArrayList<>(earlierWarnings);
        if (document == null && !closesAll()) {
            warnings.add("The pod's older sidecar cannot enforce its cluster policies, so all egress is denied."
                    + " Replace the pod.");
        } else if (!cut.isEmpty()) {
            warnings.add("The pod's older sidecar cannot hold " + cut.getFirst().label()
                    + " to a ceiling, so that host is denied altogether. Replace the pod.");
        } else if (hasGrants || !stack.guardrail().allow().isEmpty()) {
            warnings.add("The pod's older sidecar gets no grant, and no allow of a cluster policy. Replace the pod.");
        }
        return new PodLayers(
                document == null ? CLOSED : document,
                labels,
                Layers.messages(breaches),
                false,
                List.of(),
                List.copyOf(warnings),
                document == null);
    }

    /** Such a sidecar would still look names up, so it must lose its policy too. */
    private boolean closesAll() {
        return Stream.of(AddressRange.ALL_IPV4, AddressRange.ALL_IPV6)
                .allMatch(all -> stack.guardrail().deny().stream()
                        .anyMatch(rule ->
                                rule.target().equals(all) && rule.ports().isAll()));
    }

    private boolean needsCeilingAtRunTime(List<Breach> breaches) {
        boolean limitsAddresses = stack.ceilings().stream()
                .anyMatch(
                        ceiling -> ceiling.within() != null || ceiling.forbid().contains(Ceiling.Feature.ADDRESSES));
        Stream<Rule> within = stack.ceilings().stream()
                .map(Ceiling::within)
                .filter(Objects::nonNull)
                .flatMap(List::stream);
        // A rule may fit a ceiling only because a guardrail's allow covers it, and that allow may end too.
        boolean hasTerms = Stream.concat(within, stack.guardrail().allow().stream())
                .anyMatch(rule -> rule.terms().expires() != null || rule.terms().maxUpload() != null);
        return breaches.stream().anyMatch(breach -> breach.rule() == null)
                || (limitsAddresses && stack.policy().passesBareAddresses())
                || hasTerms;
    }

    /** That sidecar follows a cluster name's aliases to any host, which would lead out of a ceiling. */
    private Stream<Rule> mayBeAliases() {
        if (stack.ceilings().stream().allMatch(ceiling -> ceiling.within() == null)) {
            return Stream.empty();
        }
        HostPattern cluster = HostPattern.of("*." + surroundings.clusterDomain());
        return stack.policy().allow().stream()
                .filter(rule -> rule.target() instanceof HostPattern names && names.overlaps(cluster));
    }

    /** Null if the denies cannot be put so that the sidecar reads them. */
    private @Nullable PodDocument denying(List<Rule> cut) {
        ObjectNode spec = JsonTrees.object();
        ArrayNode deny = spec.putArray("deny");
        guardrails.forEach(
                guardrail -> JsonTrees.entries(guardrail.spec().path("deny")).forEach(deny::add));
        cut.stream().map(rule -> rule.target().toString()).distinct().forEach(deny::add);
        NamedPolicy compiled = NamedPolicy.compile("guardrail", spec);
        Downgrade downgrade = compiled.document().downgrade();
        if (!compiled.problems().isEmpty() || (downgrade != null && downgrade.isEmpty())) {
            return null;
        }
        return compiled.document();
    }
}
