package dev.postern.cli.imports;

import static dev.postern.cli.imports.Trees.hasOnly;
import static dev.postern.cli.imports.Trees.list;
import static dev.postern.cli.imports.Trees.texts;

import com.fasterxml.jackson.databind.JsonNode;
import dev.postern.cli.options.UsageException;
import dev.postern.policy.parse.Printable;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import java.util.function.UnaryOperator;

/** NetworkPolicy, Cilium's two kinds of policy, and Istio's ServiceEntry. */
record KubernetesImport(PolicyDraft draft) {
    private static final String BY_LABEL =
            "Postern knows hosts and addresses, not labels. For a Service, write service: NAME.NAMESPACE";
    private static final String UNKNOWN = "it has a field that has no equal here";

    void read(List<JsonNode> objects, List<String> only) {
        List<JsonNode> chosen = objects.stream()
                .filter(object -> only.isEmpty() || only.contains(nameOf(object)))
                .toList();
        List<String> names = objects.stream().map(KubernetesImport::nameOf).toList();
        long selections = chosen.stream()
                .flatMap(object -> selections(object).stream())
                .distinct()
                .count();
        if (!names.containsAll(only) || (only.isEmpty() && selections > 1)) {
            throw new UsageException((only.isEmpty()
                            ? "The file's policies are for different pods, so one policy of them all would be wider."
                            : "The file has no object of that name.")
                    + " Choose with --only, from: " + Printable.of(String.join(", ", names), 500) + ".");
        }
        if (selections > 1) {
            draft.wider(String.join(", ", only), "they select different pods, and each pod now gets all their rules");
        }
        List<JsonNode> entries = chosen.stream()
                .filter(object -> object.path("kind").asText().equals("ServiceEntry"))
                .toList();
        if (!entries.isEmpty() && selections > 0) {
            draft.wider("ServiceEntry and network policy", "traffic had to pass both, and now either allows it");
        }
        if (entries.stream()
                                .map(entry -> entry.at("/metadata/namespace"))
                                .distinct()
                                .count()
                        > 1
                && entries.stream().anyMatch(entry -> entry.path("spec").has("exportTo"))) {
            draft.wider("exportTo", "the entries of every namespace now hold for any pod that has this policy");
        }
        for (JsonNode object : chosen) {
            String kind = object.path("kind").asText();
            switch (kind) {
                case "NetworkPolicy" -> networkPolicy(object);
                case "CiliumNetworkPolicy", "CiliumClusterwideNetworkPolicy" ->
                    specs(object).forEach(this::cilium);
                case "ServiceEntry" -> serviceEntry(object);
                case String _
                when kind.matches(".*Policy|Sidecar|VirtualService") ->
                    draft.wider(kind + " " + nameOf(object), "this kind is not read, and may deny something");
                default -> draft.leftOut(kind + " " + nameOf(object), "this kind is not read");
            }
        }
    }

    private static String nameOf(JsonNode object) {
        return object.at("/metadata/name").asText();
    }

    private static List<JsonNode> specs(JsonNode object) {
        List<JsonNode> specs = new ArrayList<>(list(object.path("spec")));
        specs.addAll(list(object.path("specs")));
        return specs;
    }

    private static List<List<JsonNode>> selections(JsonNode object) {
        return specs(object).stream()
                .filter(spec -> object.path("kind").asText().endsWith("NetworkPolicy")
                        && (spec.has("egress") || spec.has("egressDeny")))
                .map(spec -> List.of(
                        object.at("/metadata/namespace"),
                        spec.has("podSelector") ? spec.path("podSelector") : spec.path("endpointSelector")))
                .toList();
    }

    private void networkPolicy(JsonNode object) {
        JsonNode spec = object.path("spec");
        if (spec.has("policyTypes") ? !texts(spec.path("policyTypes")).contains("Egress") : !spec.has("egress")) {
            draft.leftOut("NetworkPolicy " + nameOf(object), "it does not limit egress");
            return;
        }
        for (JsonNode rule : list(spec.path("egress"))) {
            if (!hasOnly(rule, "to", "ports")) {
                draft.leftOut(rule, UNKNOWN);
                continue;
            }
            List<String> ranges = new ArrayList<>(list(rule.path("to")).isEmpty() ? Ranges.EVERYWHERE : List.of());
            for (JsonNode peer : list(rule.path("to"))) {
                ranges.addAll(
                        hasOnly(peer, "ipBlock") ? ranges(peer.path("ipBlock"), draft::leftOut) : none(peer, BY_LABEL));
            }
            for (UnaryOperator<DraftRule> ports : ports(rule.path("ports"), "TCP")) {
                ranges.forEach(range -> draft.allow(ports.apply(DraftRule.of(range))));
            }
        }
    }

    private <T> List<T> none(JsonNode what, String why) {
        draft.leftOut(what, why);
        return List.of();
    }

    private static List<String> ranges(JsonNode block, BiConsumer<Object, String> problem) {
        try {
            if (hasOnly(block, "cidr", "except")) {
                return Ranges.without(block.path("cidr").asText().strip(), texts(block.path("except")));
            }
            problem.accept(block, UNKNOWN);
        } catch (IllegalArgumentException e) {
            problem.accept(block, "it is not a range of addresses");
        }
        return List.of();
    }

    /** For each entry, what gives a rule its ports. No entry means every port. */
    private List<UnaryOperator<DraftRule>> ports(JsonNode entries, String usualProtocol) {
        List<UnaryOperator<DraftRule>> all = new ArrayList<>();
        for (JsonNode entry : list(entries)) {
            String port = entry.path("port").asText("0").strip();
            String protocol = entry.path("protocol").asText(usualProtocol).toUpperCase(Locale.ROOT);
            List<String> ports = port.equals("0")
                    ? DraftRule.EVERY_PORT
                    : List.of(
                            entry.has("endPort")
                                    ? port + "-" + entry.path("endPort").asText()
                                    : port);
            if (!hasOnly(entry, "port", "endPort", "protocol")
                    || !port.matches("\\d+")
                    || !protocol.matches("TCP|UDP|ANY")) {
                draft.leftOut(entry, "only numbered TCP and UDP ports have an equal here");
            } else if (ports.equals(List.of("53"))) {
                draft.leftOut("port 53", "Postern answers lookups itself, for the names that the policy allows");
            } else {
                (protocol.equals("ANY") ? List.of(false, true) : List.of(protocol.equals("UDP")))
                        .forEach(udp -> all.add(rule -> rule.on(ports, udp)));
            }
        }
        return list(entries).isEmpty() ? List.of(UnaryOperator.identity()) : all;
    }

    private void cilium(JsonNode spec) {
        for (JsonNode rule : list(spec.path("egress"))) {
            if (!hasOnly(rule, "toFQDNs", "toCIDR", "toCIDRSet", "toPorts")) {
                draft.leftOut(rule, rule.has("toEndpoints") || rule.has("toServices") ? BY_LABEL : UNKNOWN);
                continue;
            }
            List<DraftRule> targets = new ArrayList<>(ciliumRanges(rule, draft::leftOut));
            for (JsonNode name : list(rule.path("toFQDNs"))) {
                targets.add(DraftRule.ofGlob(name.path(name.has("matchName") ? "matchName" : "matchPattern")
                                .asText())
                        .on(DraftRule.EVERY_PORT, false));
            }
            if (rule.has("toFQDNs") && list(rule.path("toPorts")).isEmpty()) {
                draft.leftOut("UDP to names that have no toPorts", "it would need direct rules, which check no name");
            }
            ciliumPorts(rule, targets, draft::allow);
        }
        for (JsonNode rule : list(spec.path("egressDeny"))) {
            int differences = draft.differences();
            ciliumPorts(rule, ciliumRanges(rule, draft::wider), draft::deny);
            if (!hasOnly(rule, "toCIDR", "toCIDRSet", "toPorts") || draft.differences() > differences) {
                draft.wider("egressDeny " + rule, "only its ranges and numbered ports are denied");
            }
        }
    }

    /** A rule with nothing but ports is for every address. */
    private static List<DraftRule> ciliumRanges(JsonNode rule, BiConsumer<Object, String> problem) {
        boolean onlyPorts = rule.size() == 1 && rule.has("toPorts");
        List<String> ranges = new ArrayList<>(onlyPorts ? Ranges.EVERYWHERE : texts(rule.path("toCIDR")));
        list(rule.path("toCIDRSet")).forEach(block -> ranges.addAll(ranges(block, problem)));
        return ranges.stream().map(DraftRule::of).toList();
    }

    private void ciliumPorts(JsonNode rule, List<DraftRule> targets, Consumer<DraftRule> into) {
        if (list(rule.path("toPorts")).isEmpty()) {
            targets.forEach(into);
        }
        for (JsonNode entry : list(rule.path("toPorts"))) {
            List<JsonNode> written = list(entry.at("/rules/http"));
            List<String> http = written.stream()
                    .flatMap(request -> ciliumRequest(request).stream())
                    .toList();
            if (!hasOnly(entry, "ports", "rules") || (entry.has("rules") && !hasOnly(entry.path("rules"), "http"))) {
                draft.leftOut(entry, UNKNOWN);
            } else if (written.isEmpty() || !http.isEmpty()) {
                ports(entry.path("ports"), "ANY")
                        .forEach(ports -> targets.forEach(
                                target -> into.accept(ports.apply(target).only(http))));
            }
        }
    }

    /** Cilium's methods and paths are regular expressions. Only a plain text, or one that ends in {@code .*}, has an equal. */
    private List<String> ciliumRequest(JsonNode request) {
        String method = request.path("method").asText("*");
        String path = request.path("path").asText("/.*").replaceAll("^\\^|\\$$", "");
        String fixed = path.replaceFirst("\\.\\*$", "");
        if (!hasOnly(request, "method", "path")
                || !method.matches("\\*|[A-Z]+")
                || !fixed.matches("/([\\w/~@:.-]|\\\\\\.)*")) {
            return none(request, "only a method with a plain path, or one that ends in .*, has an equal here");
        }
        return List.of(method + " " + fixed.replace("\\", "") + (fixed.equals(path) ? "" : "*/**"));
    }

    private void serviceEntry(JsonNode object) {
        JsonNode spec = object.path("spec");
        if (spec.has("endpoints") || spec.has("workloadSelector")) {
            draft.leftOut("ServiceEntry " + nameOf(object), "it leads its hosts to other endpoints. Allow those");
            return;
        }
        if (spec.has("addresses")) {
            draft.leftOut(spec.path("addresses"), "these may be virtual addresses. Add a rule for any that is real");
        }
        List<String> ports = new ArrayList<>();
        for (JsonNode port : list(spec.path("ports"))) {
            if (port.path("protocol").asText().equalsIgnoreCase("UDP")
                    || !port.path("targetPort")
                            .asText(port.path("number").asText())
                            .equals(port.path("number").asText())) {
                draft.leftOut(port, "Postern does not change ports, and Istio does not proxy UDP");
            } else {
                ports.add(port.path("number").asText());
            }
        }
        if (!ports.isEmpty() || !spec.has("ports")) {
            texts(spec.path("hosts"))
                    .forEach(host -> draft.allow(DraftRule.of(host).on(ports, false)));
        }
    }
}
