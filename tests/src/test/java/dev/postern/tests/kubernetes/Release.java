package dev.postern.tests.kubernetes;

import dev.postern.tests.cluster.Cluster;
import dev.postern.tests.cluster.Helm;
import dev.postern.tests.cluster.Origin;
import dev.postern.tests.cluster.Output;
import java.util.ArrayList;
import java.util.List;

/** The chart, installed once for all tests. Its certificate lasts two minutes, so they all run through rotations. */
public final class Release {
    public static final String NAME = "postern";
    public static final String INJECTOR = "postern-injector";
    static final String AGENT = "postern-node";
    static final String CHART = "charts/postern";

    private static Release shared;

    final Cluster cluster;
    final String namespace;
    final Origin allowed;
    /** Only the probe's control pod may reach it. */
    final Origin canary;

    final Origin guarded;
    private final Output firstTest;

    private Release(Cluster cluster) {
        this.cluster = cluster;
        String suffix = "-" + System.nanoTime() + ".test";
        namespace = cluster.newNamespace("postern");
        allowed = cluster.origin("allowed" + suffix);
        canary = cluster.origin("canary" + suffix);
        guarded = cluster.origin("guarded" + suffix);
        // What a kept cluster may hold from an earlier run.
        cluster.kubectl(
                        "delete",
                        "mutatingwebhookconfigurations,validatingwebhookconfigurations,validatingadmissionpolicies,"
                                + "validatingadmissionpolicybindings,clusterroles,clusterrolebindings",
                        "--selector=app.kubernetes.io/name=postern")
                .ok();
        cluster.kubectl(
                        "delete",
                        "deployments,daemonsets",
                        "--all-namespaces",
                        "--selector=app.kubernetes.io/name=postern")
                .ok();
        deploy("install").ok();
        firstTest = test();
    }

    /** After {@link #uninstall}, the next caller installs it again. */
    public static synchronized Release on(Cluster cluster) {
        if (shared == null) {
            shared = new Release(cluster);
        }
        return shared;
    }

    public String namespace() {
        return namespace;
    }

    /** As docs/delivery.md shows. */
    public void letReadSecrets(Space space) {
        space.kubectl(
                        "create",
                        "rolebinding",
                        "postern",
                        "--clusterrole=" + INJECTOR + "-secrets",
                        "--serviceaccount=" + namespace + ":" + INJECTOR)
                .ok();
    }

    /** {@code helm test}, as run the moment that {@code helm install --wait} returned. */
    Output firstTest() {
        return firstTest;
    }

    Output test() {
        return cluster.helm(Helm.V4, "test", NAME, "--namespace", namespace, "--logs");
    }

    public Output deploy(String verb, String... more) {
        List<String> args = new ArrayList<>(List.of(verb, NAME, CHART, "--namespace", namespace, "--wait"));
        args.addAll(List.of("--set", cluster.imageValues(), "--values", "-"));
        args.addAll(List.of("--set-file", "sidecar.upstreamCA=" + cluster.internetCa()));
        args.addAll(List.of(more));
        String values = """
                node: {enabled: true}
                injector: {certificate: {validity: 2m}}
                serviceAccountTokens: {audiences: [sts.amazonaws.com, api.test]}
                guardrail: {deny: [%s]}
                probe: {blocked: ["%s:443", "[%s]:443"], allowed: ["http://%s/"]}
                policies: [{name: from-values, spec: {allow: [%4$s]}}]
                """.formatted(guarded.name(), canary.ipv4(), canary.ipv6(), allowed.name());
        return cluster.helmWithInput(Helm.V4, values, args.toArray(String[]::new));
    }

    void uninstall() {
        synchronized (Release.class) {
            shared = null;
        }
        cluster.helm(Helm.V4, "uninstall", NAME, "--namespace", namespace).ok();
    }
}
