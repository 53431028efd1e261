package dev.postern.injector;

import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.postern.injector.cluster.Crds;
import dev.postern.injector.cluster.LayerCache;
import dev.postern.injector.cluster.Leadership;
import dev.postern.injector.cluster.PolicyCache;
import dev.postern.injector.cluster.WebhookCheck;
import dev.postern.injector.keys.KeyKeeper;
import dev.postern.injector.layers.Layers;
import dev.postern.injector.pod.NamedPolicy;
import dev.postern.injector.pod.PodJson;
import dev.postern.injector.pod.Seal;
import dev.postern.injector.webhook.AdmissionHandler;
import dev.postern.injector.webhook.Cluster;
import dev.postern.injector.webhook.Health;
import dev.postern.injector.webhook.ServingCertificate;
import dev.postern.injector.webhook.WebhookServer;
import io.fabric8.kubernetes.api.model.node.v1.RuntimeClass;
import io.fabric8.kubernetes.client.ConfigBuilder;
import io.fabric8.kubernetes.client.KubernetesClient;
import io.fabric8.kubernetes.client.KubernetesClientBuilder;
import io.fabric8.kubernetes.client.KubernetesClientException;
import io.fabric8.kubernetes.client.extended.leaderelection.resourcelock.LeaseLock;
import java.io.IOException;
import java.net.HttpURLConnection;
import java.nio.file.Path;
import java.time.Duration;
import java.time.InstantSource;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** One replica: it serves the webhooks, keeps the shared keys, and runs the controller while it leads. */
public final class Injector implements Cluster, Health {
    private static final Logger LOG = LoggerFactory.getLogger(Injector.class);
    private static final Duration UPKEEP = Duration.ofSeconds(2);
    /** A stopping replica is still in its Service for a moment. */
    private static final Duration DRAIN = Duration.ofSeconds(5);

    private final InjectorConfig config;
    private final KubernetesClient client = client();
    private final ServingCertificate certificate = new ServingCertificate();
    private final PolicyCache policies;
    private final Layers layers;
    private final KeyKeeper keys;
    private final Leadership leadership;
    private volatile boolean ready;

    private Injector(InjectorConfig config) {
        this.config = config;
        LayerCache layerCache = new LayerCache(client, config.clusterDomain());
        this.policies = new PolicyCache(client, layerCache);
        this.layers = new Layers(config.guardrail(), layerCache, InstantSource.system());
        this.keys = new KeyKeeper(
                client,
                config.namespace(),
                config.name(),
                config.certificateSecret(),
                config.certificateValidity(),
                identity -> certificate.use(identity.keyStore()));
        LeaseLock lease = new LeaseLock(config.namespace(), config.name(), config.replica());
        this.leadership = new Leadership(client, policies, layers, lease, config.delivery(), keys::deliverer);
    }

    /** Runs until the process is told to stop. */
    public static void run(InjectorConfig config) throws InjectorException, InterruptedException {
        Injector injector;
        try {
            injector = new Injector(config);
        } catch (KubernetesClientException failure) {
            throw new InjectorException(
                    "Cannot list policies, grants, namespaces or Services. Check the API server, the CRDs and the injector's"
                            + " RBAC. " + failure.getMessage());
        }
        Audiences.refuseThoseOf(
                injector.client.getConfiguration().getAutoOAuthToken(),
                config.sidecar().audiences());
        injector.serve();
    }

    public static void applyCrds(Path directory) throws InjectorException, InterruptedException {
        try (KubernetesClient client = client()) {
            Crds.apply(client, directory);
        } catch (KubernetesClientException | IOException failure) {
            throw new InjectorException("Cannot update Postern's CRDs. Check the API server and the injector's RBAC, or"
                    + " apply them yourself and set crds.update to false. " + failure.getMessage());
        }
    }

    /** Whether, within the time, the API server's calls reach the webhooks. */
    public static boolean awaitWebhooks(String namespace, Duration patience) throws InterruptedException {
        try (KubernetesClient client = client()) {
            return WebhookCheck.await(client, namespace, patience);
        }
    }

    private void serve() throws InterruptedException {
        while (!refreshKeys()) {
            TimeUnit.MILLISECONDS.sleep(500);
        }
        AdmissionHandler admission = new AdmissionHandler(config.sidecar(), this);
        WebhookServer.warmUp(admission, config.namespace());
        WebhookServer server = new WebhookServer(config.port(), admission, this, certificate);
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            ready = false;
            leadership.close();
            LockSupport.parkNanos(DRAIN.toNanos());
            server.close();
        }));
        ready = true;
        LOG.info("Ready; the sidecar is {}", config.sidecar().image());
        while (true) {
            leadership.stand();
            Thread.sleep(UPKEEP);
            refreshKeys();
        }
    }

    private boolean refreshKeys() {
        try {
            keys.refresh();
            return true;
        } catch (KubernetesClientException failure) {
            // A conflict only means that another replica was quicker.
            if (failure.getCode() != HttpURLConnection.HTTP_CONFLICT) {
                LOG.warn("The certificate is not up to date: {}", failure.getMessage());
            }
        } catch (IllegalStateException notYet) {
            LOG.warn("The certificate is not up to date: {}", notYet.getMessage());
        }
        return false;
    }

    /** Few retries: an admission that waits on the API server has ten seconds in all. */
    private static KubernetesClient client() {
        return new KubernetesClientBuilder()
                .withConfig(new ConfigBuilder()
                        .withRequestRetryBackoffLimit(3)
                        .withUserAgent("postern-injector")
                        .build())
                .build();
    }

    @Override
    public NamedPolicy policy(String namespace, String name) {
        return policies.get(namespace, name);
    }

    @Override
    public Set<String> credentialSecrets(String namespace) {
        return policies.credentialSecrets(namespace);
    }

    @Override
    public String runtimeHandler(String runtimeClass) {
        RuntimeClass found =
                client.resources(RuntimeClass.class).withName(runtimeClass).get();
        return Objects.requireNonNull(found, () -> "RuntimeClass " + runtimeClass + " does not exist")
                .getHandler();
    }

    @Override
    public Layers layers() {
        return layers;
    }

    @Override
    public Optional<PodJson> pod(String namespace, String name) {
        return Optional.ofNullable(
                        client.pods().inNamespace(namespace).withName(name).get())
                .map(pod -> new PodJson(client.getKubernetesSerialization().convertValue(pod, ObjectNode.class)));
    }

    @Override
    public String controllerPin() {
        return keys.deliverer().pin();
    }

    @Override
    public Seal seal() {
        return keys.seal();
    }

    @Override
    public String metrics() {
        return leadership.metrics();
    }

    @Override
    public boolean isAlive() {
        return policies.isRunning();
    }

    @Override
    public boolean isReady() {
        return ready && isAlive();
    }
}
