package dev.postern.injector.layers;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.postern.bundle.PodBundle;
import dev.postern.injector.pod.JsonTrees;
import dev.postern.injector.pod.NamedPolicy;
import dev.postern.injector.pod.Names;
import dev.postern.injector.pod.PodDocument;
import dev.postern.injector.pod.SidecarSettings;
import dev.postern.policy.Address;
import dev.postern.policy.AddressRange;
import dev.postern.policy.Breach;
import dev.postern.policy.Breaches;
import dev.postern.policy.Origin;
import dev.postern.policy.Policy;
import dev.postern.policy.PolicyStack;
import dev.postern.policy.Ports;
import dev.postern.policy.Protocol;
import dev.postern.policy.Rule;
import dev.postern.policy.Surroundings;
import dev.postern.policy.parse.InvalidPolicyException;
import dev.postern.policy.parse.PolicyParser;
import java.time.Instant;
import java.time.InstantSource;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.BinaryOperator;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** The function from a pod to its layers. Admission, the controller and the status all ask it. */
public final class Layers {
    public static final String QUARANTINE_LABEL = Names.PREFIX + "quarantine";

    /** What the policy and the guardrail may take together, of a pod's 256 KiB of annotations. */
    private static final int ROOM = PodDocument.MAX_BYTES + SidecarSettings.MAX_ANNOTATION_BYTES;

    private static final int REMEMBERED_PODS = 8192;
    private static final int REMEMBERED_BYTES = 16 << 20;

    /** The cluster as it is now. Lists are in the order of their names. */
    public interface Source {
        List<Guardrail> guardrails();

        /** The grants that are bound to this pod, whether or not they are valid. */
        List<Grant> grants(String podUid);

        /** Throws if they cannot be found out. */
        Map<String, String> namespaceLabels(String namespace);

        Services services();
    }

    private final PodDocument chartGuardrail;
    private final List<Guardrail> fromChart;
    private final Source source;
    private final InstantSource clock;

    /** When a rule next ends, which can change what fits a ceiling. */
    private final AtomicReference<Instant> nextExpiry = new AtomicReference<>(Instant.MAX);

    // Both are keyed by content, so only an expiry makes them stale. Pods with the same layers share one text.
    private final Map<List<Object>, PodLayers> results = new ConcurrentHashMap<>();
    private final Map<String, PodDocument> documents = new ConcurrentHashMap<>();

    public Layers(PodDocument chartGuardrail, Source source, InstantSource clock) {
        this.chartGuardrail = chartGuardrail;
        this.source = source;
        this.clock = clock;
        try {
            JsonNode spec = JsonTrees.MAPPER.readTree(chartGuardrail.text()).path("spec");
            this.fromChart = spec.isEmpty() ? List.of() : List.of(Guardrail.of("guardrail", spec));
        } catch (JsonProcessingException ours) {
            throw new IllegalArgumentException(ours);
        }
    }

    /** Whether the pod has nothing but the chart's guardrail. */
    public boolean isPlain(PodLayers layers) {
        return layers.guardrail().equals(chartGuardrail);
    }

    public Source source() {
        return source;
    }

    public Instant now() {
        return clock.instant();
    }

    /** {@code policy} is the one that the pod asks for, or null if OpenSandbox supplies it. */
    public PodLayers of(PodFacts pod, @Nullable NamedPolicy policy) {
        Map<String, String> namespace = source.namespaceLabels(pod.namespace());
        if (quarantines(namespace) || quarantines(pod.labels())) {
            return remembered(List.of(pod.olderSidecar()), () -> quarantine(pod.olderSidecar()));
        }
        List<Guardrail> selected = guardrailsOf(namespace, pod.labels());
        Instant now = now();
        List<Grant> grants = source.grants(pod.uid()).stream()
                .filter(grant -> grant.isFor(pod, now))
                .toList();
        if (selected.isEmpty() && grants.isEmpty()) {
            return new PodLayers(chartGuardrail, List.of(), List.of(), false, List.of(), List.of(), false);
        }
        List<Object> key = new ArrayList<>();
        key.addAll(List.of(pod.olderSidecar(), pod.pinned(), pod.ownSearchList()));
        key.add(policy == null ? "" : policy.getClass());
        key.add(policy == null ? "" : policy.document().revision());
        selected.forEach(guardrail -> key.addAll(List.of(guardrail.label(), guardrail.revision())));
        grants.forEach(grant -> key.addAll(List.of(grant.label(), grant.spec())));
        return remembered(key, () -> compose(selected, grants, policy, pod));
    }

    /** A mistyped value must not leave a pod open that someone meant to close. */
    private static boolean quarantines(Map<String, String> labels) {
        return !labels.getOrDefault(QUARANTINE_LABEL, "false").equalsIgnoreCase("false");
    }

    private List<Guardrail> guardrailsOf(Map<String, String> namespace, Map<String, String> pod) {
        return source.guardrails().stream()
                .filter(guardrail -> guardrail.selects(namespace, pod))
                .toList();
    }

    /** What in the grant breaks a ceiling of this pod. */
    public List<String> breaches(Grant grant, PodFacts pod) {
        List<Guardrail> selected = guardrailsOf(source.namespaceLabels(pod.namespace()), pod.labels());
        return messages(breaches(selected, grant.rules()));
    }

    /** What in the policy breaks a ceiling, if these guardrails are all that apply. */
    public List<String> breaches(NamedPolicy policy, List<Guardrail> guardrails) {
        return messages(breaches(guardrails, parse(policy)));
    }

    private List<Breach> breaches(List<Guardrail> guardrails, Policy policy) {
        return Breaches.of(
                PolicyStack.of(policy, parse(bundle(guardrails, List.of()))).at(now()), surroundings());
    }

    private Surroundings surroundings() {
        return new Surroundings(source.services().domain(), Set.of());
    }

    static List<String> messages(List<Breach> breaches) {
        return breaches.stream().map(Breach::message).distinct().toList();
    }

    private PodLayers compose(
            List<Guardrail> selected, List<Grant> grants, @Nullable NamedPolicy policy, PodFacts pod) {
        List<Guardrail> all = new ArrayList<>(fromChart);
        all.addAll(selected);
        List<Address> pinnedOutside = outsideCeilings(pod.pinned(), selected);
        if (!pinnedOutside.isEmpty()) {
            all.add(Guardrail.denying("the ceiling on hostAliases", pinnedOutside));
        }
        List<String> warnings = new ArrayList<>();
        selected.stream()
                .filter(guardrail -> !guardrail.problems().isEmpty())
                .forEach(guardrail -> warnings.add(
                        guardrail.label() + " denies all egress until it is mended. Its status says why."));
        int room = ROOM - (policy == null ? 0 : size(policy.document().text()));
        String text = bundle(all, grants);
        if (size(text) > room && size(bundle(all, List.of())) <= room) {
            warnings.add("The pod's annotations have no room for its grants, so it gets none. Delete some.");
            grants = List.of();
            text = bundle(all, grants);
        }
        Policy guardrail = size(text) > room ? null : tryParse(text);
        if (guardrail == null) {
            warnings.add("The pod's policy and cluster policies are too large together, so all egress is denied. They"
                    + " have room for " + ROOM + " bytes. Shorten them.");
            all = List.of(Guardrail.of("the cluster policies (too large)", Guardrail.closing()));
            grants = List.of();
            text = bundle(all, grants);
            guardrail = parse(text);
        }
        PolicyStack stack = PolicyStack.of(
                policy == null ? Policy.EMPTY : parse(policy),
                guardrail.with(guardrail.overlay().withoutGrants()));
        stack = stack.at(now());
        stack.expiries().forEach(end -> nextExpiry.accumulateAndGet(end, BinaryOperator.minBy(Instant::compareTo)));
        List<Breach> breaches = Breaches.of(stack, surroundings());
        List<String> labels = selected.stream().map(Guardrail::label).toList();
        if (pod.olderSidecar()) {
            // An invalid policy leaves the pod on a revision that the controller no longer has.
            boolean known = policy != null && !(policy instanceof NamedPolicy.Invalid) && !pod.ownSearchList();
            return new OlderSidecar(all, stack, surroundings())
                    .layers(labels, known, breaches, !grants.isEmpty(), warnings);
        }
        List<String> names = grants.stream().map(Grant::name).toList();
        List<String> cut = new ArrayList<>(messages(breaches));
        if (!pinnedOutside.isEmpty()) {
            cut.add("A pod's hostAliases name " + pinnedOutside.getFirst() + ", which the platform's ceiling does"
                    + " not allow on every port, so that address is denied. Leave the name to DNS.");
        }
        return new PodLayers(shared(text), labels, List.copyOf(cut), false, names, List.copyOf(warnings), false);
    }

    /** To pin a name to an address is to open that address, so it must fit the ceilings as an address rule would. */
    private List<Address> outsideCeilings(List<Address> pinned, List<Guardrail> guardrails) {
        if (pinned.isEmpty()) {
            return pinned;
        }
        Policy ceilings = tryParse(bundle(guardrails, List.of()));
        List<Rule> rules = pinned.stream()
                .map(address -> Rule.of(AddressRange.of(address), Ports.ALL, Protocol.ANY, Origin.of("hostAliases", 0)))
                .toList();
        PolicyStack stack = PolicyStack.of(
                Policy.EMPTY.withRules(rules, List.of(), List.of()), ceilings == null ? Policy.EMPTY : ceilings);
        return Breaches.of(stack, surroundings()).stream()
                .map(breach ->
                        ((AddressRange) Objects.requireNonNull(breach.rule()).target()).first())
                .distinct()
                .toList();
    }

    /** It holds nothing else, so that it fits any pod and depends on no other object. */
    private PodLayers quarantine(boolean olderSidecar) {
        PodDocument document = olderSidecar ? OlderSidecar.CLOSED : shared(PodBundle.QUARANTINE);
        return new PodLayers(document, List.of(), List.of(), true, List.of(), List.of(), olderSidecar);
    }

    private String bundle(List<Guardrail> guardrails, List<Grant> grants) {
        ObjectNode bundle =
                JsonTrees.object().put("clusterDomain", source.services().domain());
        ObjectNode layers = bundle.putObject("guardrails");
        guardrails.forEach(guardrail -> layers.set(guardrail.label(), guardrail.spec()));
        grants.forEach(grant -> bundle.withObjectProperty("grants").set(grant.label(), grant.spec()));
        return bundle + "\n";
    }

    private PodLayers remembered(List<Object> key, Supplier<PodLayers> maker) {
        if (!now().isBefore(nextExpiry.get())) {
            nextExpiry.set(Instant.MAX);
            results.clear();
        }
        PodLayers known = results.get(key);
        if (known == null) {
            int bytes = documents.keySet().stream().mapToInt(String::length).sum();
            if (results.size() >= REMEMBERED_PODS || bytes >= REMEMBERED_BYTES) {
                results.clear();
                documents.clear();
            }
            known = maker.get();
            results.put(key, known);
        }
        return known;
    }

    private PodDocument shared(String text) {
        return documents.computeIfAbsent(text, PodDocument::ofText);
    }

    private static int size(String text) {
        return text.getBytes(UTF_8).length;
    }

    /** Layers that are valid one by one can pass a limit of the parser together. */
    private static @Nullable Policy tryParse(String bundle) {
        try {
            return PolicyParser.parseGuardrail("guardrail", bundle.getBytes(UTF_8))
                    .policy();
        } catch (InvalidPolicyException tooLarge) {
            return null;
        }
    }

    private static Policy parse(String bundle) {
        return Objects.requireNonNull(tryParse(bundle), "the cluster policies are too large together");
    }

    private static Policy parse(NamedPolicy policy) {
        try {
            return PodDocument.parse(policy.name(), policy.document().text());
        } catch (InvalidPolicyException checkedBefore) {
            throw new IllegalStateException(checkedBefore);
        }
    }
}
