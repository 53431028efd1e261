package dev.postern.injector.pod;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.postern.policy.Credential;
import dev.postern.policy.TrustVariables;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** The edits that injection makes to each container beside the sidecar. Making one twice changes nothing. */
final class WorkloadContainer {
    /** A JVM reads all three. */
    private static final List<String> JAVA_VARIABLES =
            List.of(TrustVariables.JAVA_OPTIONS, "_JAVA_OPTIONS", "JDK_JAVA_OPTIONS");

    /** Each names a file with more in it than roots, so a container's own is kept. */
    private static final List<String> SETTINGS_VARIABLES =
            List.of(TrustVariables.APT_VARIABLE, TrustVariables.WGET_VARIABLE);

    private static final String SIDECAR_URL = "http://127.0.0.1:" + Names.STATUS_PORT;

    private WorkloadContainer() {}

    /** The spelling must be exact: containerd does not know CAP_NET_RAW, and drops nothing for it. */
    static boolean dropsNetRaw(JsonNode container) {
        List<String> dropped = JsonTrees.strings(container.at("/securityContext/capabilities/drop"));
        return dropped.contains("NET_RAW") || dropped.contains("ALL");
    }

    static void dropNetRaw(ObjectNode container) {
        if (!dropsNetRaw(container)) {
            container
                    .withObjectProperty("securityContext")
                    .withObjectProperty("capabilities")
                    .withArrayProperty("drop")
                    .add("NET_RAW");
        }
    }

    static void mountTrust(ObjectNode container, String path) {
        boolean mounted = JsonTrees.named(container.path("volumeMounts"), Names.TRUST_VOLUME)
                .anyMatch(mount -> JsonTrees.text(mount, "/mountPath").equals(path));
        if (!mounted) {
            container.withArrayProperty("volumeMounts").add(SidecarContainer.mount(Names.TRUST_VOLUME, path, true));
        }
    }

    /** An omitted variable stays as the container or its image has it. */
    static void trust(PodJson pod, ObjectNode container) {
        List<String> omitted = pod.omittedTrustVariables();
        set(container, "POSTERN_URL", pod.isBehindGate() ? GatedPod.URL : SIDECAR_URL);
        mountTrust(container, Names.TRUST_DIR);
        String javaVariable = javaVariable(container);
        String javaOptions = variable(container, javaVariable)
                .map(variable -> JsonTrees.text(variable, "/value"))
                .orElse("");
        TrustVariables.forDirectory(Names.TRUST_DIR, Map.of(TrustVariables.JAVA_OPTIONS, javaOptions)::get)
                .forEach((name, value) -> {
                    boolean hasOwnSettings = SETTINGS_VARIABLES.contains(name)
                            && variable(container, name).isPresent();
                    if (!omitted.contains(name) && !hasOwnSettings) {
                        set(container, name.equals(TrustVariables.JAVA_OPTIONS) ? javaVariable : name, value);
                    }
                });
    }

    /**
     * Mounts one file, so that the image's own browser policies stay. A path inside one of the container's own mounts
     * is left out, since the runtime would have to create the file in that volume. Not for an ephemeral container.
     */
    static void trustInChromium(ObjectNode container) {
        for (String path : TrustVariables.CHROMIUM_POLICY_PATHS) {
            boolean taken = container
                    .path("volumeMounts")
                    .valueStream()
                    .map(mount -> ("/" + JsonTrees.text(mount, "/mountPath") + "/").replaceAll("/+", "/"))
                    .anyMatch((path + "/")::startsWith);
            if (!taken) {
                container
                        .withArrayProperty("volumeMounts")
                        .add(SidecarContainer.mount(Names.TRUST_VOLUME, path, true)
                                .put("subPath", TrustVariables.CHROMIUM_POLICY));
            }
        }
    }

    static void expose(ObjectNode container, Collection<String> variables) {
        variables.forEach(name -> set(container, name, Credential.PLACEHOLDER));
    }

    /** A value from a ConfigMap or Secret cannot be seen here, so that variable is left alone and the next is used. */
    private static String javaVariable(JsonNode container) {
        for (String name : JAVA_VARIABLES) {
            boolean mayComeFromElsewhere = variable(container, name)
                    .map(variable -> variable.hasNonNull("valueFrom"))
                    .orElse(name.equals(TrustVariables.JAVA_OPTIONS)
                            && !container.path("envFrom").isEmpty());
            if (!mayComeFromElsewhere) {
                return name;
            }
        }
        return JAVA_VARIABLES.getLast();
    }

    /** Of two entries with one name, the last counts. */
    private static Optional<ObjectNode> variable(JsonNode container, String name) {
        return JsonTrees.named(container.path("env"), name).reduce((_, later) -> later);
    }

    private static void set(ObjectNode container, String name, String value) {
        ObjectNode variable = variable(container, name)
                .orElseGet(() -> container.withArrayProperty("env").addObject().put("name", name));
        variable.put("value", value).remove("valueFrom");
    }
}
