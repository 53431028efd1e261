package dev.postern.injector.cluster;

import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.postern.injector.delivery.Deliveries;
import dev.postern.injector.layers.Layers;
import dev.postern.injector.pod.JsonTrees;
import dev.postern.injector.pod.NamedPolicy;
import dev.postern.injector.pod.Names;
import dev.postern.injector.pod.PodJson;
import io.fabric8.kubernetes.api.model.Pod;
import io.fabric8.kubernetes.client.KubernetesClient;
import io.fabric8.kubernetes.client.dsl.base.PatchContext;
import io.fabric8.kubernetes.client.dsl.base.PatchType;
import io.fabric8.kubernetes.client.informers.SharedIndexInformer;
import io.fabric8.kubernetes.client.informers.cache.Cache;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;

/** Runs a {@link Controller} against the API server, for one term as leader. */
final class ControllerRunner implements ClusterAccess, AutoCloseable {
    private static final int WRITERS = 16;

    private final KubernetesClient client;
    private final PolicyCache policies;
    private final LayerCache layerCache;
    private final LayerReporter layerReporter;
    private final PodEvents events;
    private final PodNotices notices;
    private final PodConditions conditions;
    private final UncoveredPods uncovered;
    private final Deliveries deliveries;
    private final Confirmations confirmations;
    private final ScheduledExecutorService threads =
            Executors.newScheduledThreadPool(WRITERS + 2, Thread.ofVirtual().factory());
    private final SharedIndexInformer<Pod> informer;
    private volatile String metrics = FleetMetrics.NOT_LEADING;

    ControllerRunner(KubernetesClient client, PolicyCache policies, Deliveries deliveries) {
        this.deliveries = deliveries;
        this.client = client;
        this.policies = policies;
        this.layerCache = policies.layerCache();
        this.layerReporter = new LayerReporter(client, layerCache);
        this.events = new PodEvents(client);
        this.notices = new PodNotices((pod, target) -> deliveries.ask(pod.recipient(), target), events::record);
        this.confirmations = new Confirmations(deliveries, notices);
        this.conditions = new PodConditions(client);
        this.uncovered = new UncoveredPods(client, layerCache);
        this.informer = PodApi.unfinished(client, client.pods().inAnyNamespace().withLabel(Names.SIDECAR_LABEL));
    }

    /** Works until it is interrupted, or its watch ends for good, or the controller's key is replaced. */
    void run(Layers layers, Supplier<String> pin) throws InterruptedException {
        Controller controller = new Controller(this, layers);
        layerCache.listen(controller::enqueue, layerReporter);
        for (int i = 0; i < WRITERS; i++) {
            threads.execute(() -> write(controller));
        }
        informer.addEventHandler(new Changes<Pod>(
                (_, pod) -> {
                    ObjectNode json = client.getKubernetesSerialization().convertValue(pod, ObjectNode.class);
                    conditions.seen(json);
                    controller.changed(CoveredPod.of(new PodJson(json)));
                },
                pod -> controller.deleted(Cache.metaNamespaceKeyFunc(pod))));
        informer.run();
        awaitEveryPod(controller);
        deliveries.serveAgents();
        uncovered.start();
        repeat("report", 500, () -> metrics = controller.report(Instant.now()));
        repeat("retry failed writes", 5000, () -> controller.enqueue(_ -> true));
        while (informer.isRunning() && uncovered.isRunning() && deliveries.pin().equals(pin.get())) {
            TimeUnit.SECONDS.sleep(1);
        }
    }

    /** The informer tells its handler of the first list only after it has stored that list. */
    private void awaitEveryPod(Controller controller) throws InterruptedException {
        for (String key : informer.getStore().listKeys()) {
            while (!controller.knows(key) && informer.getStore().getByKey(key) != null) {
                TimeUnit.MILLISECONDS.sleep(10);
            }
        }
        controller.enqueue(_ -> true);
    }

    String metrics() {
        return metrics;
    }

    /** Says in each status that nobody keeps it any longer. The next leader waits for this, so it gives up soon. */
    void signOff() throws InterruptedException {
        threads.shutdownNow();
        threads.awaitTermination(1, TimeUnit.SECONDS);
        ExecutorService writers =
                Executors.newFixedThreadPool(WRITERS, Thread.ofVirtual().factory());
        for (StoredPolicy stored : policies()) {
            writers.execute(() -> Controller.attempt(
                    "write the status of " + stored.key(),
                    () -> writeStatus(stored.key(), PolicyStatus.unattended(stored, Instant.now()))));
        }
        writers.shutdown();
        writers.awaitTermination(5, TimeUnit.SECONDS);
        writers.shutdownNow();
    }

    private void repeat(String what, long millis, Runnable work) {
        threads.scheduleWithFixedDelay(() -> Controller.attempt(what, work), millis, millis, TimeUnit.MILLISECONDS);
    }

    private void write(Controller controller) {
        try {
            while (!threads.isShutdown()) {
                controller.updateNext();
            }
        } catch (InterruptedException stopped) {
            Thread.currentThread().interrupt();
        }
    }

    @Override
    public NamedPolicy cachedPolicy(PolicyKey key) {
        return policies.cached(key).orElseGet(() -> new NamedPolicy.Missing(key.name()));
    }

    @Override
    public NamedPolicy policy(PolicyKey key) {
        return policies.get(key.namespace(), key.name());
    }

    @Override
    public List<StoredPolicy> policies() {
        return policies.all();
    }

    @Override
    public void writeStatus(PolicyKey key, ObjectNode status) {
        client.genericKubernetesResources(CustomResources.POLICIES)
                .inNamespace(key.namespace())
                .withName(key.name())
                .subresource("status")
                .patch(
                        PatchContext.of(PatchType.JSON_MERGE),
                        JsonTrees.object().set("status", status).toString());
    }

    @Override
    public void annotate(CoveredPod pod, Map<String, String> annotations) {
        ObjectNode patch = JsonTrees.object();
        ObjectNode metadata = patch.putObject("metadata").put("resourceVersion", pod.resourceVersion());
        annotations.forEach(metadata.putObject("annotations")::put);
        PodApi.of(client, pod).patch(PatchContext.of(PatchType.JSON_MERGE), patch.toString());
    }

    @Override
    public void warn(CoveredPod pod, String reason, String message) {
        events.warn(pod, reason, message);
    }

    @Override
    public Confirmation confirmation(CoveredPod pod) {
        return confirmations.of(pod);
    }

    @Override
    public Optional<PodCondition> condition(CoveredPod pod) {
        return conditions.of(pod);
    }

    @Override
    public void writeCondition(CoveredPod pod, PodCondition condition) {
        conditions.write(pod, condition);
    }

    @Override
    public List<BarePod> uncovered() {
        return uncovered.list();
    }

    @Override
    public void reportLayers(List<PodReport> pods, Instant now) {
        layerReporter.report(pods, now);
    }

    @Override
    public Deliveries deliveries() {
        return deliveries;
    }

    @Override
    public void forget(CoveredPod pod) {
        conditions.forget(pod);
        confirmations.forget(pod);
        events.forget(pod);
        notices.forget(pod);
    }

    @Override
    public void close() {
        layerCache.stopTelling();
        informer.close();
        threads.shutdownNow();
        confirmations.close();
        deliveries.close();
        notices.close();
        events.close();
        conditions.close();
        uncovered.close();
    }
}
