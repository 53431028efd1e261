package dev.postern.injector;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.JsonNode;
import dev.postern.injector.delivery.DeliverySettings;
import dev.postern.injector.pod.Downgrade;
import dev.postern.injector.pod.JsonTrees;
import dev.postern.injector.pod.NamedPolicy;
import dev.postern.injector.pod.PodDocument;
import dev.postern.injector.pod.SidecarSettings;
import dev.postern.policy.ClusterRules;
import dev.postern.policy.Ports;
import dev.postern.policy.Rule;
import dev.postern.policy.parse.InvalidPolicyException;
import dev.postern.policy.parse.PolicyParser;
import java.io.ByteArrayInputStream;
import java.security.cert.CertificateException;
import java.security.cert.CertificateFactory;
import java.time.Duration;
import java.time.format.DateTimeParseException;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * The injector's settings, which the chart passes as variables. Whatever would stop every sidecar stops the injector
 * instead, so a bad {@code helm upgrade} leaves the old replicas serving.
 *
 * @param name of the Service, the Secret, the Lease and the webhook configurations
 * @param replica this replica's name in the Lease
 * @param certificateSecret kept by cert-manager; empty if the injector makes its own certificate
 * @param agentPort where node agents connect; 0 if node mode is off
 */
public record InjectorConfig(
        String namespace,
        String name,
        String replica,
        String certificateSecret,
        Duration certificateValidity,
        int port,
        int agentPort,
        String clusterDomain,
        PodDocument guardrail,
        SidecarSettings sidecar) {

    private static final List<String> REQUIRED =
            List.of("POSTERN_NAMESPACE", "POSTERN_NAME", "POSTERN_REPLICA", "POSTERN_SIDECAR_IMAGE");
    private static final List<String> TUNING = List.of("CONNECT_TIMEOUT", "LOG_RATE", "DENIAL_NOTE");
    private static final Duration SHORTEST_VALIDITY = Duration.ofMinutes(1);

    /** The first name server in the injector's own {@code resolvConf} is taken to be the cluster's. */
    public static InjectorConfig read(Map<String, String> environment, String resolvConf) throws InjectorException {
        ChartVariables variables = new ChartVariables(environment);
        List<String> missing = REQUIRED.stream()
                .filter(key -> variables.get(key, "").isEmpty())
                .toList();
        if (!missing.isEmpty()) {
            throw new InjectorException("Required but not set: " + String.join(", ", missing)
                    + ". The chart charts/postern sets these variables.");
        }
        PodDocument guardrail = guardrail(variables.object("POSTERN_SIDECAR_GUARDRAIL", JsonTrees.object()));
        Downgrade downgrade = guardrail.downgrade();
        if (downgrade != null && downgrade.isEmpty()) {
            throw new InjectorException(
                    "POSTERN_SIDECAR_GUARDRAIL (guardrail.deny) has a pattern that ends in no domain,"
                            + " such as api.*, which the sidecars of older pods could not be made to deny. End each pattern in a"
                            + " domain, as in api.*.com.");
        }
        SidecarSettings sidecar = new SidecarSettings(
                variables.get("POSTERN_SIDECAR_IMAGE", ""),
                variables.get("POSTERN_SIDECAR_PULL_POLICY", "IfNotPresent"),
                variables.list("POSTERN_SIDECAR_PULL_SECRETS"),
                variables.object("POSTERN_SIDECAR_RESOURCES", SidecarSettings.defaultResources()),
                variables.get("POSTERN_SIDECAR_GUARANTEED_CPU", ""),
                guardrail.text(),
                certificates(variables.get("POSTERN_SIDECAR_UPSTREAM_CA", "")),
                variables.get("POSTERN_SIDECAR_UPSTREAM_PROXY", ""),
                variables.get("POSTERN_SIDECAR_UPSTREAM_PROXY_SECRET", ""),
                variables.get("POSTERN_SIDECAR_NO_PROXY", ""),
                firstNameserver(resolvConf),
                variables.list("POSTERN_SIDECAR_TRUSTED_NAMESERVERS"),
                TUNING.stream()
                        .filter(key ->
                                !variables.get("POSTERN_SIDECAR_" + key, "").isEmpty())
                        .collect(Collectors.toMap(
                                key -> "POSTERN_" + key, key -> variables.get("POSTERN_SIDECAR_" + key, ""))),
                Set.copyOf(variables.list("POSTERN_TOKEN_AUDIENCES")),
                !variables.get("POSTERN_SIDECAR_STARTUP_PROBE", "").equals("false"),
                "");
        int bytes = (sidecar.guardrail() + sidecar.upstreamCa()).getBytes(UTF_8).length;
        if (bytes > SidecarSettings.MAX_ANNOTATION_BYTES) {
            throw new InjectorException(
                    "guardrail.deny and sidecar.upstreamCA are too large: %d bytes together, and a pod has room for %d."
                            .formatted(bytes, SidecarSettings.MAX_ANNOTATION_BYTES));
        }
        String agentPort = variables.get("POSTERN_AGENT_PORT", "");
        return new InjectorConfig(
                variables.get("POSTERN_NAMESPACE", ""),
                variables.get("POSTERN_NAME", ""),
                variables.get("POSTERN_REPLICA", ""),
                variables.get("POSTERN_CERTIFICATE_SECRET", ""),
                validity(variables.get("POSTERN_CERTIFICATE_VALIDITY", "8760h")),
                port("POSTERN_INJECTOR_PORT (injector.port)", variables.get("POSTERN_INJECTOR_PORT", "8443")),
                agentPort.isEmpty() ? 0 : port("POSTERN_AGENT_PORT (injector.agentPort)", agentPort),
                clusterDomain(resolvConf),
                guardrail,
                sidecar);
    }

    DeliverySettings delivery() {
        List<String> nameservers = Stream.concat(sidecar.trustedNameservers().stream(), Stream.of(sidecar.clusterDns()))
                .toList();
        return new DeliverySettings(
                namespace, name, agentPort, sidecar.audiences(), sidecar.upstreamProxySecret(), nameservers);
    }

    static PodDocument guardrail(JsonNode spec) throws InjectorException {
        String text = PodDocument.render("guardrail", spec);
        try {
            List<Rule> denies = PolicyParser.parseGuardrail("guardrail", text.getBytes(UTF_8))
                    .policy()
                    .deny();
            // This text goes to every pod as it is, and an older sidecar would refuse all of it.
            if (denies.stream().anyMatch(ClusterRules::isClusterRule)) {
                throw new InjectorException(
                        "guardrail.deny takes neither service nor the preset kubernetes-api. Deny them in clusterPolicies.");
            }
        } catch (InvalidPolicyException invalid) {
            throw new InjectorException(
                    "POSTERN_SIDECAR_GUARDRAIL (guardrail.deny) is invalid:\n" + invalid.getMessage());
        }
        NamedPolicy compiled = NamedPolicy.compile("guardrail", spec);
        if (!compiled.problems().isEmpty()) {
            throw new InjectorException("The guardrail is invalid: " + String.join("\n", compiled.problems()));
        }
        return compiled.document();
    }

    private static int port(String setting, String text) throws InjectorException {
        if (!text.matches("[1-9][0-9]{0,4}") || Integer.parseInt(text) > Ports.MAX) {
            throw new InjectorException(setting + " must be a port from 1 to 65535.");
        }
        return Integer.parseInt(text);
    }

    private static String certificates(String pem) throws InjectorException {
        String key = "POSTERN_SIDECAR_UPSTREAM_CA (sidecar.upstreamCA)";
        if (pem.contains("PRIVATE KEY")) {
            throw new InjectorException(
                    key + " holds a private key, which every pod would show. Give certificates only.");
        }
        try {
            CertificateFactory.getInstance("X.509").generateCertificates(new ByteArrayInputStream(pem.getBytes(UTF_8)));
        } catch (CertificateException notPem) {
            throw new InjectorException(key + " is not PEM text. Use helm's --set-file with a file of certificates.");
        }
        return pem;
    }

    private static Duration validity(String text) throws InjectorException {
        String problem = "POSTERN_CERTIFICATE_VALIDITY must be a minute or more, written like 8760h or 90m.";
        try {
            Duration validity = Duration.parse("PT" + text);
            if (validity.compareTo(SHORTEST_VALIDITY) < 0) {
                throw new InjectorException(problem);
            }
            return validity;
        } catch (DateTimeParseException malformed) {
            throw new InjectorException(problem);
        }
    }

    private static String firstNameserver(String resolvConf) throws InjectorException {
        return resolvConf
                .lines()
                .filter(line -> line.matches("nameserver\\s+\\S+\\s*"))
                .map(line -> line.substring("nameserver".length()).strip())
                .findFirst()
                .orElseThrow(() -> new InjectorException(
                        "/etc/resolv.conf names no name server. Run the injector with the cluster's DNS."));
    }

    /** The kubelet puts svc.DOMAIN second in every pod's search list, after NAMESPACE.svc.DOMAIN. */
    private static String clusterDomain(String resolvConf) {
        Matcher search = Pattern.compile("(?m)^search\\s+\\S+\\s+svc\\.(\\S+?)\\.?(\\s|$)")
                .matcher(resolvConf);
        return search.find() ? search.group(1) : ClusterRules.USUAL_DOMAIN;
    }

    private record ChartVariables(Map<String, String> environment) {
        String get(String key, String otherwise) {
            String value = environment.getOrDefault(key, "").strip();
            return value.isEmpty() ? otherwise : value;
        }

        List<String> list(String key) {
            return Stream.of(get(key, "").split(",", -1))
                    .map(String::strip)
                    .filter(item -> !item.isEmpty())
                    .toList();
        }

        JsonNode object(String key, JsonNode otherwise) throws InjectorException {
            try {
                JsonNode value = JsonTrees.MAPPER.readTree(get(key, otherwise.toString()));
                if (value.isObject()) {
                    return value;
                }
            } catch (JsonProcessingException malformed) {
                throw new InjectorException(key + " is not JSON: " + malformed.getOriginalMessage());
            }
            throw new InjectorException(key + " must be a JSON object.");
        }
    }
}
