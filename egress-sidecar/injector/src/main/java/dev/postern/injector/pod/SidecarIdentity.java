package dev.postern.injector.pod;

import com.fasterxml.jackson.databind.JsonNode;
import dev.postern.bundle.DeliveryProtocol;
import java.util.List;
import java.util.stream.Stream;

/** The token with which a sidecar proves to the controller which pod it guards. The workload must never have one. */
public final class SidecarIdentity {
    static final String VOLUME = Names.SECRET_VOLUME_PREFIX + "identity";

    static final String DIRECTORY = "/var/run/postern/identity";
    static final String PIN_VARIABLE = "POSTERN_CONTROLLER_PIN";

    /** The kubelet stops renewing it when the pod begins to terminate, and by then a fifth of this is left. */
    static final int SECONDS = 24 * 3600;

    private SidecarIdentity() {}

    /** The pin of the controller that the pod's sidecar listens to. It is empty if a push could not be kept secret. */
    public static String pinIn(PodJson pod) {
        return imitations(pod).findAny().isPresent()
                ? ""
                : JsonTrees.named(pod.spec().at("/initContainers/0/env"), PIN_VARIABLE)
                        .map(variable -> JsonTrees.text(variable, "/value"))
                        .findFirst()
                        .orElse("");
    }

    static void check(PodJson pod, List<String> problems) {
        imitations(pod)
                .forEach(volume -> problems.add("Volume " + JsonTrees.name(volume) + " asks for a token with the"
                        + " audience " + DeliveryProtocol.AUDIENCE + ", with which the workload could pose as Postern"
                        + " and be sent its Secrets. Use another audience."));
    }

    private static Stream<? extends JsonNode> imitations(PodJson pod) {
        return pod.list("volumes").stream()
                .filter(volume -> !JsonTrees.name(volume).equals(VOLUME))
                .filter(volume -> volume.at("/projected/sources")
                        .findValuesAsText("audience")
                        .contains(DeliveryProtocol.AUDIENCE));
    }
}
