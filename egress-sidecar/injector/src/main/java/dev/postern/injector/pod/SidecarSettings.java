package dev.postern.injector.pod;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * What the platform decides for every sidecar. An empty string means that a setting is off.
 *
 * @param guaranteedCpu the CPU request and limit of a sidecar whose pod is in the Guaranteed QoS class
 * @param guardrail the guardrail's document
 * @param upstreamCa PEM
 * @param upstreamProxySecret a Secret in the pod's namespace with the keys {@code username} and {@code password}
 * @param tuning variables of the sidecar, by name
 * @param clusterDns the resolver for a pod that names one outside {@code trustedNameservers}
 * @param audiences those for which a policy may have a service account token
 * @param startupProbe without it, only the {@link StartBarrier} holds the workload back
 * @param controllerPin of the key whose pushes the sidecar takes
 */
public record SidecarSettings(
        String image,
        String pullPolicy,
        List<String> pullSecrets,
        JsonNode resources,
        String guaranteedCpu,
        String guardrail,
        String upstreamCa,
        String upstreamProxy,
        String upstreamProxySecret,
        String noProxy,
        String clusterDns,
        List<String> trustedNameservers,
        Map<String, String> tuning,
        Set<String> audiences,
        boolean startupProbe,
        String controllerPin) {

    /** With {@link PodDocument#MAX_BYTES}, this leaves 16 KiB of a pod's 256 KiB of annotations to others. */
    public static final int MAX_ANNOTATION_BYTES = 48 * 1024;

    static final String MEMORY_LIMIT = "256Mi";

    public static SidecarSettings of(String image, String guardrail) {
        return new SidecarSettings(
                image,
                "IfNotPresent",
                List.of(),
                defaultResources(),
                "250m",
                guardrail,
                "",
                "",
                "",
                "",
                "",
                List.of(),
                Map.of(),
                Set.of(),
                true,
                "");
    }

    public SidecarSettings withControllerPin(String pin) {
        return new SidecarSettings(
                image,
                pullPolicy,
                pullSecrets,
                resources,
                guaranteedCpu,
                guardrail,
                upstreamCa,
                upstreamProxy,
                upstreamProxySecret,
                noProxy,
                clusterDns,
                trustedNameservers,
                tuning,
                audiences,
                startupProbe,
                pin);
    }

    /** No CPU limit: a throttled sidecar would slow every connection of its pod. */
    public static JsonNode defaultResources() {
        var resources = JsonTrees.object();
        resources.putObject("requests").put("cpu", "10m").put("memory", "64Mi");
        resources.putObject("limits").put("memory", MEMORY_LIMIT);
        return resources;
    }
}
