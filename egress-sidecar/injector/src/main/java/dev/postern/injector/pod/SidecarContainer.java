package dev.postern.injector.pod;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.postern.bundle.DeliveryProtocol;
import dev.postern.policy.Credential;
import java.util.ArrayList;
import java.util.List;
import java.util.TreeMap;

/**
 * Builds the sidecar's container and volumes. It writes out every field that the API server is known to default, so
 * that the validator sees what was sealed.
 */
final class SidecarContainer {
    static final int START_SECONDS = 120;
    private static final int OWNER_READS = 0400;
    private static final int TOKEN_SECONDS = 3600;

    private final SidecarSettings settings;
    private final ObjectNode container = JsonTrees.object();
    private final List<ObjectNode> volumes = new ArrayList<>();
    private final ObjectNode config = JsonTrees.object().put("defaultMode", OWNER_READS);

    SidecarContainer(String name, SidecarSettings settings) {
        this.settings = settings;
        container
                .put("name", name)
                .put("image", settings.image())
                .put("imagePullPolicy", settings.pullPolicy())
                .put("restartPolicy", "Always")
                .put("terminationMessagePath", "/dev/termination-log")
                .put("terminationMessagePolicy", "FallbackToLogsOnError");
        container.set("resources", settings.resources().deepCopy());
        container.set("securityContext", securityContext());
        if (settings.startupProbe()) {
            container.set("startupProbe", probe("/readyz", 1, START_SECONDS));
        }
        container.set("livenessProbe", probe("/healthz", 10, 6));
        StartBarrier.addHook(container);
        container
                .withArrayProperty("ports")
                .addObject()
                .put("name", "postern-status")
                .put("containerPort", Names.STATUS_PORT)
                .put("protocol", "TCP");

        volume(Names.CONFIG_VOLUME).set("downwardAPI", config);
        container.withArrayProperty("volumeMounts").add(mount(Names.CONFIG_VOLUME, Names.CONFIG_DIR, true));
        // Kubernetes gives no API token to a container that already has something at this path.
        container.withArrayProperty("volumeMounts").add(mount(Names.CONFIG_VOLUME, Names.TOKEN_DIR, true));
        scratch(Names.STATE_VOLUME, Names.STATE_DIR, "32Mi");
        scratch(Names.TRUST_VOLUME, Names.TRUST_DIR, "8Mi");
        variable("POSTERN_STATE_DIR", Names.STATE_DIR);
        file("guardrail", Names.GUARDRAIL_ANNOTATION, "POSTERN_GUARDRAIL");
        variable(Downgrade.SYNTAX_VARIABLE, Downgrade.SYNTAX);
        podField("POSTERN_POD_NAMESPACE", "metadata.namespace");
        podField("POSTERN_POD_NAME", "metadata.name");
        if (!settings.upstreamCa().isEmpty()) {
            file("upstream-ca.pem", Names.UPSTREAM_CA_ANNOTATION, "POSTERN_UPSTREAM_CA");
        }
        if (!settings.upstreamProxy().isEmpty()) {
            upstreamProxy();
        }
        new TreeMap<>(settings.tuning()).forEach((variable, value) -> variable(variable, literal(value)));
        if (!settings.controllerPin().isEmpty()) {
            takePushes();
        }
    }

    ObjectNode container() {
        return container;
    }

    List<ObjectNode> volumes() {
        return volumes;
    }

    void deliver(PodDocument policy) {
        file("policy", Names.POLICY_ANNOTATION, "POSTERN_POLICY");
        variable("POSTERN_TRUST_DIR", Names.TRUST_DIR);
        int index = 0;
        for (String secret : policy.secrets()) {
            String name = Names.SECRET_VOLUME_PREFIX + index++;
            // Optional: a missing Secret fails the requests that need it, not the pod.
            volume(name)
                    .putObject("secret")
                    .put("secretName", secret)
                    .put("optional", true)
                    .put("defaultMode", OWNER_READS);
            String path = Credential.FromSecret.MOUNT_ROOT + "/" + secret;
            container.withArrayProperty("volumeMounts").add(mount(name, path, true));
        }
        for (String audience : policy.audiences()) {
            if (settings.audiences().contains(audience)) {
                String file = new Credential.FromServiceAccount(audience).fileName();
                token(Names.TOKENS_VOLUME, Credential.FromServiceAccount.MOUNT_ROOT, file, audience, TOKEN_SECONDS);
            }
        }
    }

    private void takePushes() {
        file("serial", Names.SERIAL_ANNOTATION);
        variable(SidecarIdentity.PIN_VARIABLE, settings.controllerPin());
        podField("POSTERN_POD_UID", "metadata.uid");
        token(
                SidecarIdentity.VOLUME,
                SidecarIdentity.DIRECTORY,
                "token",
                DeliveryProtocol.AUDIENCE,
                SidecarIdentity.SECONDS);
        variable("POSTERN_IDENTITY_TOKEN_FILE", SidecarIdentity.DIRECTORY + "/token");
    }

    /** Tokens that share a volume must be added one after another. */
    private void token(String volume, String directory, String file, String audience, int seconds) {
        if (!JsonTrees.name(volumes.getLast()).equals(volume)) {
            volume(volume).putObject("projected").put("defaultMode", OWNER_READS);
            container.withArrayProperty("volumeMounts").add(mount(volume, directory, true));
        }
        volumes.getLast()
                .withArray("/projected/sources")
                .addObject()
                .putObject("serviceAccountToken")
                .put("audience", audience)
                .put("expirationSeconds", seconds)
                .put("path", file);
    }

    /** Keeps what LimitRange and AlwaysPullImages added after an earlier pass, since they insist on it. */
    void keepAdjustments(JsonNode earlier) {
        for (String kind : List.of("requests", "limits")) {
            earlier.path("resources")
                    .path(kind)
                    .forEachEntry((resource, amount) -> container
                            .withObjectProperty("resources")
                            .withObjectProperty(kind)
                            .putIfAbsent(resource, amount));
        }
        if (JsonTrees.text(earlier, "/imagePullPolicy").equals("Always")
                && JsonTrees.text(earlier, "/image").equals(settings.image())) {
            container.put("imagePullPolicy", "Always");
        }
    }

    void variable(String name, String value) {
        container.withArrayProperty("env").addObject().put("name", name).put("value", value);
    }

    static ObjectNode mount(String volume, String path, boolean readOnly) {
        ObjectNode mount = JsonTrees.object().put("name", volume).put("mountPath", path);
        return readOnly ? mount.put("readOnly", true) : mount;
    }

    private void upstreamProxy() {
        variable("POSTERN_UPSTREAM_PROXY", literal(settings.upstreamProxy()));
        if (!settings.upstreamProxySecret().isEmpty()) {
            secretVariable("POSTERN_UPSTREAM_PROXY_USERNAME", "username");
            secretVariable("POSTERN_UPSTREAM_PROXY_PASSWORD", "password");
        }
        if (!settings.noProxy().isEmpty()) {
            variable("POSTERN_NO_PROXY", literal(settings.noProxy()));
        }
    }

    /** A pod may have no name yet at admission, so the kubelet fills it in. */
    private void podField(String name, String path) {
        container
                .withArrayProperty("env")
                .addObject()
                .put("name", name)
                .withObject("/valueFrom/fieldRef")
                .put("apiVersion", "v1")
                .put("fieldPath", path);
    }

    private void secretVariable(String name, String key) {
        container
                .withArrayProperty("env")
                .addObject()
                .put("name", name)
                .withObject("/valueFrom/secretKeyRef")
                .put("name", settings.upstreamProxySecret())
                .put("key", key);
    }

    /** The kubelet would expand $(NAME). */
    private static String literal(String value) {
        return value.replace("$", "$$");
    }

    private void file(String file, String annotation, String variable) {
        file(file, annotation);
        variable(variable, Names.CONFIG_DIR + "/" + file);
    }

    private void file(String file, String annotation) {
        config.withArrayProperty("items")
                .addObject()
                .put("path", file)
                .putObject("fieldRef")
                .put("apiVersion", "v1")
                .put("fieldPath", "metadata.annotations['" + annotation + "']");
    }

    /** In memory, so that the CA's key never reaches the node's disk, and so that a reboot empties it. */
    private void scratch(String name, String path, String size) {
        volume(name).putObject("emptyDir").put("medium", "Memory").put("sizeLimit", size);
        container.withArrayProperty("volumeMounts").add(mount(name, path, false));
    }

    private ObjectNode volume(String name) {
        volumes.add(JsonTrees.object().put("name", name));
        return volumes.getLast();
    }

    /** The sidecar runs as root, since a container runtime gives added capabilities to no other user. */
    private static ObjectNode securityContext() {
        ObjectNode context = JsonTrees.object()
                .put("runAsUser", 0)
                .put("runAsGroup", 0)
                .put("runAsNonRoot", false)
                .put("allowPrivilegeEscalation", false)
                .put("readOnlyRootFilesystem", true);
        context.withArray("/capabilities/drop").add("ALL");
        context.withArray("/capabilities/add").add("NET_ADMIN");
        context.putObject("seccompProfile").put("type", "RuntimeDefault");
        return context;
    }

    private static ObjectNode probe(String path, int periodSeconds, int failures) {
        ObjectNode probe = JsonTrees.object();
        probe.putObject("httpGet")
                .put("path", path)
                .put("port", Names.STATUS_PORT)
                .put("scheme", "HTTP");
        return probe.put("periodSeconds", periodSeconds)
                .put("timeoutSeconds", 5)
                .put("successThreshold", 1)
                .put("failureThreshold", failures);
    }
}
