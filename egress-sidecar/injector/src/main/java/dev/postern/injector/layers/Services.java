package dev.postern.injector.layers;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.postern.injector.pod.JsonTrees;
import dev.postern.injector.pod.NamedPolicy;
import dev.postern.policy.Address;
import dev.postern.policy.ClusterRules;
import dev.postern.policy.parse.ServiceEntries;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.SortedSet;
import java.util.TreeSet;
import java.util.function.Function;
import java.util.stream.Stream;

/**
 * Rewrites {@code service:} and {@code preset: kubernetes-api} as plain rules, which a sidecar of any release can read.
 *
 * @param domain the cluster's
 * @param specs gives the spec of the Service NAMESPACE/NAME, or a missing node
 */
public record Services(String domain, Function<String, JsonNode> specs) {
    private static final String API_SERVICE = "default/kubernetes";

    private static final List<String> BOTH_PORTS = List.of("port", "targetPort");

    /** A Service's owner must not be able to make someone else's policy too large. */
    private static final int MAX_PORTS = 100;

    /**
     * A spec with plain rules in place of its Services.
     *
     * @param used the spec of each Service that it was made from
     */
    public record Expanded(JsonNode spec, List<String> warnings, Map<String, JsonNode> used) {
        List<String> warningsAfter(List<String> ofParser) {
            return Stream.concat(ofParser.stream(), warnings.stream()).toList();
        }
    }

    /** Whether the Services are still what they were. */
    public boolean match(Map<String, JsonNode> used) {
        return used.entrySet().stream().allMatch(was -> was.getValue().equals(specs.apply(was.getKey())));
    }

    /** Give it only a spec that parses. */
    public Expanded expand(JsonNode spec) {
        Expanded result = new Expanded(spec.deepCopy(), new ArrayList<>(), new HashMap<>());
        for (String list : List.of("allow", "deny", "within")) {
            List<JsonNode> entries = JsonTrees.entries(spec.path(list)).toList();
            if (entries.stream().anyMatch(entry -> entry.has("service") || namesApi(entry))) {
                ArrayNode rules = ((ObjectNode) result.spec()).putArray(list);
                for (JsonNode entry : entries) {
                    if (entry.has("service")) {
                        addService((ObjectNode) entry, list.equals("deny"), rules, result);
                    } else if (namesApi(entry)) {
                        addApi((ObjectNode) entry, rules, result);
                    } else {
                        rules.add(entry);
                    }
                }
            }
        }
        return result;
    }

    /** An EgressPolicy, with the Services that it depends on. */
    public record Compiled(NamedPolicy policy, Map<String, JsonNode> used) {}

    public Compiled compile(String name, JsonNode spec) {
        NamedPolicy asWritten = NamedPolicy.compile(name, spec);
        Expanded expanded = asWritten instanceof NamedPolicy.Valid ? expand(spec) : null;
        if (expanded == null || expanded.spec().equals(spec)) {
            return new Compiled(asWritten, Map.of());
        }
        NamedPolicy policy = NamedPolicy.compile(name, expanded.spec());
        if (policy instanceof NamedPolicy.Valid valid) {
            policy = new NamedPolicy.Valid(name, valid.document(), expanded.warningsAfter(valid.warnings()));
        }
        return new Compiled(policy, expanded.used());
    }

    private void addService(ObjectNode entry, boolean deny, ArrayNode rules, Expanded result) {
        String typed = entry.path("service").asText().strip().toLowerCase(Locale.ROOT);
        String host = typed + ".svc." + domain;
        if (deny) {
            rules.add(rule(entry, host)).add(rule(entry, "*." + host));
            return;
        }
        int dot = typed.indexOf('.');
        JsonNode service = lookUp(typed.substring(dot + 1) + "/" + typed.substring(0, dot), result);
        int before = rules.size();
        String why;
        if (service.isMissingNode()) {
            why = " does not exist, so its rule allows nothing yet.";
        } else if (service.path("type").asText().equals("ExternalName")) {
            why = " is an ExternalName, so its rule allows nothing. Allow the host that it names.";
        } else {
            why = " has no port that its rule could open, or more than " + MAX_PORTS
                    + ". List them, as in ports: [6379].";
            // Nothing maps a headless Service's ports, so its clients connect to a pod's own.
            boolean headless = service.path("clusterIP").asText().equals("None");
            addHost(entry, host, service, headless ? BOTH_PORTS : List.of("port"), rules);
            addHost(entry, "*." + host, service, headless ? BOTH_PORTS : List.of("targetPort"), rules);
        }
        if (rules.size() == before) {
            result.warnings().add("The Service " + typed + why);
        }
    }

    private static void addHost(ObjectNode entry, String host, JsonNode service, List<String> kinds, ArrayNode rules) {
        boolean plain = ServiceEntries.isPlain(
                entry.propertyStream().map(Map.Entry::getKey).toList());
        boolean onlyUdp = entry.path("protocol").asText().strip().equalsIgnoreCase("udp");
        if (entry.has("ports")) {
            // A range may hold a web port, and raw changes nothing on any other.
            boolean web = entry.get("ports").toString().matches(".*(80|443|-).*");
            rules.add(plain && web ? rule(entry, host).put("protocol", "raw") : rule(entry, host));
            return;
        }
        SortedSet<Integer> tcp = ports(service, "TCP", kinds);
        if (!tcp.isEmpty() && !onlyUdp) {
            ObjectNode rule = rule(entry, host).set("ports", JsonTrees.MAPPER.valueToTree(tcp));
            rules.add(plain && (tcp.contains(80) || tcp.contains(443)) ? rule.put("protocol", "raw") : rule);
        }
        SortedSet<Integer> udp = ports(service, "UDP", kinds);
        // The kernel passes UDP, so it cannot be counted.
        if (!udp.isEmpty() && (onlyUdp || (plain && !entry.has("maxUpload")))) {
            rules.add(rule(entry, host).put("protocol", "udp").set("ports", JsonTrees.MAPPER.valueToTree(udp)));
        }
    }

    private static SortedSet<Integer> ports(JsonNode service, String protocol, List<String> kinds) {
        SortedSet<Integer> ports = new TreeSet<>();
        for (JsonNode port : service.path("ports")) {
            if (port.path("protocol").asText("TCP").equals(protocol)) {
                kinds.forEach(kind -> ports.add(port.path(kind).asInt()));
            }
        }
        // A named target port reads as 0, and a rule for port 53 is an error.
        ports.removeAll(Set.of(0, 53));
        return service.path("ports").size() > MAX_PORTS ? new TreeSet<>() : ports;
    }

    /** The kubelet sets KUBERNETES_SERVICE_HOST to this Service's address. */
    private void addApi(ObjectNode entry, ArrayNode rules, Expanded result) {
        List<JsonNode> others = JsonTrees.entries(entry.path("preset"))
                .filter(name -> !isApi(name))
                .toList();
        if (!others.isEmpty()) {
            ObjectNode rest = entry.deepCopy();
            rest.putArray("preset").addAll(others);
            rules.add(rest);
        }
        rules.add(rule(entry, "kubernetes.default.svc." + domain + ":" + ClusterRules.API_PORT));
        Address address =
                Address.tryParse(lookUp(API_SERVICE, result).path("clusterIP").asText());
        if (address != null) {
            rules.add(rule(entry, address.withPort(ClusterRules.API_PORT)));
        } else {
            result.warnings().add("The Service kubernetes.default has no address, so only its name is covered.");
        }
    }

    private JsonNode lookUp(String key, Expanded result) {
        return result.used().computeIfAbsent(key, specs);
    }

    private static ObjectNode rule(ObjectNode entry, String host) {
        return entry.deepCopy().remove(List.of("service", "preset")).put("host", host);
    }

    private static boolean namesApi(JsonNode entry) {
        return JsonTrees.entries(entry.path("preset")).anyMatch(Services::isApi);
    }

    private static boolean isApi(JsonNode preset) {
        return preset.asText().strip().equalsIgnoreCase(ClusterRules.API_PRESET);
    }
}
