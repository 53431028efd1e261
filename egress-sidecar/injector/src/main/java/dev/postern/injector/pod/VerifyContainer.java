package dev.postern.injector.pod;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.util.List;

/** The ephemeral container in which {@code postern verify} runs the probe. */
public final class VerifyContainer {
    public static final String PREFIX = "postern-verify-";

    /** With it the probe has its own denials marked. The controller passes it on to the pod's sandbox. */
    private static final String KEY_VARIABLE = "POSTERN_PROBE_KEY";

    private VerifyContainer() {}

    /** It meets Pod Security restricted. {@code key} is in hex. */
    public static ObjectNode of(String name, String image, String pullPolicy, List<String> arguments, String key) {
        ObjectNode container =
                JsonTrees.object().put("name", name).put("image", image).put("imagePullPolicy", pullPolicy);
        // Kubernetes would read $(NAME) as a variable.
        arguments.forEach(word -> container.withArray("args").add(word.replace("$", "$$")));
        container.withArray("env").addObject().put("name", KEY_VARIABLE).put("value", key);
        container.set("securityContext", Unprivileged.securityContext());
        return container;
    }

    /** The key of the pod's latest such container, or "" if that has ended or there is none. */
    public static String keyIn(JsonNode pod) {
        JsonNode latest = pod.at("/spec/ephemeralContainers")
                .valueStream()
                .filter(container -> JsonTrees.name(container).startsWith(PREFIX))
                .reduce(JsonTrees.object(), (_, later) -> later);
        return status(pod, JsonTrees.name(latest)).at("/state").has("terminated")
                ? ""
                : JsonTrees.named(latest.path("env"), KEY_VARIABLE)
                        .map(variable -> JsonTrees.text(variable, "/value"))
                        .filter(key -> key.matches("[0-9a-f]{32}"))
                        .findFirst()
                        .orElse("");
    }

    /** That of any container of the pod, or an empty object while it has none. */
    public static JsonNode status(JsonNode pod, String container) {
        return List.of("ephemeralContainerStatuses", "containerStatuses").stream()
                .flatMap(list -> JsonTrees.named(pod.path("status").path(list), container))
                .findFirst()
                .orElse(JsonTrees.object());
    }
}
