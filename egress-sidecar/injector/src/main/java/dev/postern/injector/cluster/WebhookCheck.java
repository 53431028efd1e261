package dev.postern.injector.cluster;

import dev.postern.injector.pod.Names;
import io.fabric8.kubernetes.api.model.GenericKubernetesResourceBuilder;
import io.fabric8.kubernetes.client.KubernetesClient;
import io.fabric8.kubernetes.client.KubernetesClientException;
import java.time.Duration;
import java.time.Instant;
import java.util.Map;

/**
 * The API server cannot reach an injector as soon as it is ready: the Service and the API server's copy of the
 * certificate follow a moment later. This waits for the whole path, by dry-running a policy that only the webhook would refuse.
 */
public final class WebhookCheck {
    private static final int REFUSALS_IN_A_ROW = 3;

    private WebhookCheck() {}

    public static boolean await(KubernetesClient client, String namespace, Duration patience)
            throws InterruptedException {
        Instant deadline = Instant.now().plus(patience);
        int refusals = 0;
        while (refusals < REFUSALS_IN_A_ROW && Instant.now().isBefore(deadline)) {
            refusals = isRefused(client, namespace) ? refusals + 1 : 0;
            Thread.sleep(200);
        }
        return refusals == REFUSALS_IN_A_ROW;
    }

    private static boolean isRefused(KubernetesClient client, String namespace) {
        try {
            client.genericKubernetesResources(CustomResources.POLICIES)
                    .inNamespace(namespace)
                    .resource(new GenericKubernetesResourceBuilder()
                            .withApiVersion(Names.API_VERSION)
                            .withKind(Names.POLICY_KIND)
                            .withNewMetadata()
                            .withGenerateName("webhook-check-")
                            .endMetadata()
                            .addToAdditionalProperties("spec", Map.of("mode", "invalid"))
                            .build())
                    .dryRun()
                    .create();
            return false;
        } catch (KubernetesClientException failure) {
            return String.valueOf(failure.getMessage()).contains("postern.dev\" denied the request");
        }
    }
}
