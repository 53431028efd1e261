package dev.postern.tests.bench;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import dev.postern.tests.cluster.Cluster;
import dev.postern.tests.cluster.ClusterExtension;
import dev.postern.tests.kubernetes.Release;
import dev.postern.tests.kubernetes.Space;
import io.fabric8.kubernetes.api.model.ListOptionsBuilder;
import io.fabric8.kubernetes.api.model.Pod;
import io.fabric8.kubernetes.client.Config;
import io.fabric8.kubernetes.client.KubernetesClient;
import io.fabric8.kubernetes.client.KubernetesClientBuilder;
import io.fabric8.kubernetes.client.Watch;
import io.fabric8.kubernetes.client.Watcher;
import io.fabric8.kubernetes.client.WatcherException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;

/**
 * The injector under many pods, on the real API server. {@code tests/bench control-plane} runs it.
 * {@code -Dpostern.pods} (5000) and {@code -Dpostern.starts} (10) size it, and {@code -Dpostern.set} takes chart values.
 */
@ExtendWith(ClusterExtension.class)
class ControlPlaneBench {
    private static final int PODS = Integer.getInteger("postern.pods", 5000);
    private static final int STARTS = Integer.getInteger("postern.starts", 10);
    private static final int SAMPLES = Math.min(PODS, 1000);

    private KubernetesClient client;
    private Space covered;
    private Space plain;

    @Test
    void measure(Cluster cluster) {
        Release release = Release.on(cluster);
        String values = System.getProperty("postern.set");
        if (values != null) {
            release.deploy("upgrade", "--set", values).ok();
        }
        covered = Space.covered(cluster);
        plain = Space.of(cluster);
        covered.apply(Space.policy("default", "{allow: [{preset: pypi}, {preset: npm}, {preset: github}]}"))
                .ok();
        cluster.inNode(Duration.ofMinutes(30), () -> {
            try (KubernetesClient opened = connect(cluster)) {
                client = opened;
                podStart();
                admission();
                rollout();
            }
            return null;
        });
        memory(new Space(cluster, release.namespace()));
    }

    /** Call it in the node's network. */
    static KubernetesClient connect(Cluster cluster) {
        Config config =
                Config.fromKubeconfig(cluster.state().resolve("kubeconfig").toFile());
        config.setClientKeyAlgo("EC");
        // Loopback, so that a pool thread from outside the node's namespace could dial nothing else.
        config.setMasterUrl("https://127.0.0.1:6443/");
        config.setHttpProxy(null);
        config.setHttpsProxy(null);
        return new KubernetesClientBuilder().withConfig(config).build();
    }

    /** From the create call to a ready pod, and from a policy's write to that pod's confirmation. */
    private void podStart() {
        List<Double> with = new ArrayList<>();
        List<Double> without = new ArrayList<>();
        List<Double> behindGate = new ArrayList<>();
        List<Double> change = new ArrayList<>();
        Space gated = Space.of(covered.cluster(), "postern.dev/inject=node");
        gated.apply(Space.policy("default", "{allow: [{preset: pypi}]}")).ok();
        for (int i = 0; i < STARTS; i++) {
            Pod pod = parse(Space.pod("start-" + i, "trap exit TERM; sleep 999 & wait", "", "", ""));
            without.add(start(plain, pod));
            behindGate.add(start(gated, pod));
            gated.kubectl("delete", "pods", "--all").ok();
            with.add(start(covered, pod));
            covered.awaitField("egresspolicy/default", "{.status.summary}", "1/1");
            long began = System.nanoTime();
            allow("change-" + i + ".test");
            covered.kubectl("wait", "egresspolicy/default", "--for=condition=InForce", "--timeout=60s")
                    .ok();
            change.add(millisSince(began));
            covered.kubectl("delete", "pods", "--all").ok();
            plain.kubectl("delete", "pods", "--all").ok();
        }
        report("create to ready, plain pod", without);
        report("create to ready, covered pod", with);
        report("create to ready, pod behind a gate", behindGate);
        report("policy change to confirmed, one pod", change);
    }

    private double start(Space space, Pod pod) {
        long began = System.nanoTime();
        var resource = client.pods().inNamespace(space.name()).resource(pod);
        resource.create();
        resource.waitUntilReady(2, TimeUnit.MINUTES);
        return millisSince(began);
    }

    /** Dry runs, interleaved, once the pods exist: the difference is both webhooks and the admission policy. */
    private void admission() {
        List<Double> creates = new ArrayList<>();
        for (int i = 0; i < PODS; i++) {
            creates.add(create(covered, i, false));
        }
        List<Double> with = new ArrayList<>();
        List<Double> without = new ArrayList<>();
        for (int i = PODS; i < PODS + SAMPLES; i++) {
            without.add(create(plain, i, true));
            with.add(create(covered, i, true));
        }
        report("create, " + PODS + " covered pods from a cold injector", creates);
        report("dry-run create, plain pod", without);
        report("dry-run create, covered pod", with);
    }

    private double create(Space space, int index, boolean dryRun) {
        var pod = client.pods().inNamespace(space.name()).resource(parse(Space.parkedPod("pod-" + index, "")));
        long began = System.nanoTime();
        pod.dryRun(dryRun).create();
        return millisSince(began);
    }

    private void rollout() throws InterruptedException {
        covered.awaitField("egresspolicy/default", "{.status.pods}", String.valueOf(PODS));
        Set<String> written = ConcurrentHashMap.newKeySet();
        var pods = client.pods().inNamespace(covered.name());
        String now = pods.list(new ListOptionsBuilder().withLimit(1L).build())
                .getMetadata()
                .getResourceVersion();
        try (Watch _ = pods.withResourceVersion(now).watch(new Watcher<Pod>() {
            @Override
            public void eventReceived(Action action, Pod pod) {
                if (pod.getMetadata().getAnnotations().toString().contains("everywhere.test")) {
                    written.add(pod.getMetadata().getName());
                }
            }

            @Override
            public void onClose(WatcherException cause) {
                System.out.println("the watch ended: " + cause);
            }
        })) {
            long began = System.nanoTime();
            allow("everywhere.test");
            while (written.size() < PODS
                    && millisSince(began) < Duration.ofMinutes(10).toMillis()) {
                Thread.sleep(50);
            }
            assertThat(written.size()).isEqualTo(PODS);
            System.out.printf(
                    "%-56s %.1f s%n", "one policy change written to " + PODS + " pods", millisSince(began) / 1000);
        }
    }

    static void memory(Space system) {
        String leader = system.get("lease/" + Release.INJECTOR)
                .at("/spec/holderIdentity")
                .asText();
        for (JsonNode pod : system.get("pods").path("items")) {
            String name = pod.at("/metadata/name").asText();
            if (name.startsWith(Release.INJECTOR)) {
                assertThat(pod.findValuesAsText("restartCount")).containsOnly("0");
                String peak = system.kubectl(
                                "exec", name, "--", "awk", "/VmHWM/ { print int($2 / 1024) }", "/proc/1/status")
                        .ok();
                System.out.printf(
                        "%-56s %s MiB%n", "peak RSS, " + (name.equals(leader) ? "leader" : "follower"), peak.strip());
            }
        }
    }

    private void allow(String host) {
        String patch = "--patch=[{\"op\":\"add\",\"path\":\"/spec/allow/-\",\"value\":\"" + host + "\"}]";
        covered.kubectl("patch", "egresspolicy/default", "--type=json", patch).ok();
    }

    private Pod parse(String manifest) {
        return client.getKubernetesSerialization().unmarshal(manifest, Pod.class);
    }

    static double millisSince(long began) {
        return (System.nanoTime() - began) / 1e6;
    }

    static void report(String what, List<Double> millis) {
        List<Double> sorted = millis.stream().sorted().toList();
        System.out.printf(
                "%-56s p50 %.1f ms, p99 %.1f ms, n=%d%n",
                what, sorted.get(sorted.size() / 2), sorted.get(sorted.size() * 99 / 100), sorted.size());
    }
}
