package dev.postern.cli.kubernetes;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.postern.cli.options.UsageException;
import dev.postern.cli.policy.LiveSandbox;
import dev.postern.injector.cluster.BarePod;
import dev.postern.injector.cluster.PodCondition;
import dev.postern.injector.pod.JsonTrees;
import dev.postern.injector.pod.Names;
import dev.postern.injector.pod.PodJson;
import dev.postern.policy.Decider;
import dev.postern.policy.PolicyStack;
import dev.postern.policy.Surroundings;
import dev.postern.policy.explain.Explainer;
import dev.postern.policy.parse.InvalidPolicyException;
import dev.postern.policy.parse.Parsed;
import dev.postern.policy.parse.PolicyParser;
import dev.postern.policy.parse.Printable;
import dev.postern.policy.parse.Question;
import io.fabric8.kubernetes.api.model.Pod;
import io.fabric8.kubernetes.client.KubernetesClient;
import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Consumer;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * A covered pod, in either mode. Its layers are in its annotations and its decisions in the log of its container
 * {@code postern}, so reading them takes only the rights to get pods and their logs.
 */
public final class ClusterPod implements LiveSandbox {
    static final String NAMESPACE = "[a-z0-9](?:[a-z0-9-]*[a-z0-9])?";

    private static final Pattern ADDRESS = Pattern.compile("(" + NAMESPACE + ")/([a-z0-9](?:[a-z0-9.-]*[a-z0-9])?)");
    private static final Duration POLL = Duration.ofSeconds(1);

    private final KubernetesClient client;
    private final String namespace;
    private final String name;
    private final PodJson pod;
    private @Nullable Explainer explainer;

    private ClusterPod(KubernetesClient client, String namespace, String name) {
        this.client = client;
        this.namespace = namespace;
        this.name = name;
        Pod found = fetch();
        if (found == null) {
            throw new UsageException("There is no pod " + this + ". `postern status -n " + namespace + "` lists them.");
        }
        pod = new PodJson(client.getKubernetesSerialization().convertValue(found, ObjectNode.class));
        if (!pod.isInjected()) {
            throw new UsageException("Pod " + this + " is not covered. " + BarePod.FIX);
        }
    }

    /** Whether the word has the form NS/POD. */
    public static boolean isAddress(String word) {
        return ADDRESS.matcher(word).matches();
    }

    public static ClusterPod fetch(KubeOptions cluster, String address) {
        Matcher parts = ADDRESS.matcher(address);
        if (!parts.matches()) {
            throw new UsageException(
                    "Name a pod as NAMESPACE/POD, such as default/agent, not \"" + Printable.of(address) + "\".");
        }
        KubernetesClient client = cluster.connect();
        try {
            return new ClusterPod(client, parts.group(1), parts.group(2));
        } catch (UsageException failure) {
            client.close();
            throw failure;
        }
    }

    private @Nullable Pod fetch() {
        return KubeOptions.attempt(
                "read pod " + this,
                () -> client.pods().inNamespace(namespace).withName(name).get());
    }

    /** The layers that the pod was last given, as they stand now. */
    private PolicyStack layers() {
        if (pod.annotation(Names.POLICY_ANNOTATION) == null) {
            throw new UsageException("Pod " + this + " gets its policy from OpenSandbox, so only its sidecar knows it:"
                    + " kubectl exec -n " + namespace + " " + name + " -c egress -- postern explain TARGET");
        }
        try {
            Parsed policy = PolicyParser.parse("policy", document(Names.POLICY_ANNOTATION));
            Parsed guardrail = PolicyParser.parseGuardrail("guardrail", document(Names.GUARDRAIL_ANNOTATION));
            return PolicyStack.of(policy.policy(), guardrail.policy()).at(Instant.now());
        } catch (InvalidPolicyException newer) {
            throw new UsageException("Cannot read the policy of pod " + this
                    + ". Use the release of postern that the cluster runs. " + newer.getMessage());
        }
    }

    private byte[] document(String annotation) {
        return Objects.toString(pod.annotation(annotation), "").getBytes(UTF_8);
    }

    @Override
    public Map<String, String> explain(Question question) {
        String domain = String.valueOf(Surroundings.USUAL.clusterDomain());
        List<String> search = List.of(namespace + ".svc." + domain, "svc." + domain, domain);
        if (explainer == null) {
            explainer = new Explainer(new Decider(layers(), Surroundings.USUAL), search);
        }
        return explainer.explain(question);
    }

    /** It polls, since the kubelet does not follow the log of a container that has exited, as a gated pod's has. */
    @Override
    public void readLog(boolean follow, Consumer<String> lines) throws InterruptedException {
        Instant last = readLogAfter(Instant.EPOCH, lines);
        while (follow && isRunning()) {
            Thread.sleep(POLL);
            try {
                last = readLogAfter(last, lines);
            } catch (UsageException failure) {
                if (isRunning()) {
                    throw failure;
                }
            }
        }
    }

    private boolean isRunning() {
        Pod now = fetch();
        return now != null
                && JsonTrees.text(pod.json(), "/metadata/uid")
                        .equals(now.getMetadata().getUid())
                && !List.of("Succeeded", "Failed").contains(now.getStatus().getPhase());
    }

    /** Returns the time of the last line. */
    private Instant readLogAfter(Instant after, Consumer<String> lines) {
        String uri = "/api/v1/namespaces/%s/pods/%s/log?container=%s&timestamps=true&sinceTime=%s"
                .formatted(namespace, name, pod.label(Names.SIDECAR_LABEL), after.truncatedTo(ChronoUnit.SECONDS));
        String log = Objects.toString(KubeOptions.attempt("read the log of pod " + this, () -> client.raw(uri)), "");
        Instant last = after;
        // A last line that is still being written comes whole next time.
        boolean cut = !log.endsWith("\n") && log.matches("(?s)\\d.*");
        for (String line : (cut ? log.substring(0, log.lastIndexOf('\n') + 1) : log).split("\n", -1)) {
            if (line.isEmpty()) {
                continue;
            }
            String[] parts = line.split(" ", 2);
            if (parts.length < 2 || !parts[0].matches("\\d{4}-\\d\\d-\\d\\dT[\\d:.]+(Z|[+-][\\d:]+)")) {
                // The kubelet reports a log that it cannot find in the log's place.
                throw new UsageException("Cannot read the log of pod " + this + ": " + Printable.of(line));
            }
            Instant time = Instant.parse(parts[0]);
            if (time.isAfter(after)) {
                lines.accept(parts[1]);
                last = time.isAfter(last) ? time : last;
            }
        }
        return last;
    }

    @Override
    public String grant(String rule, Duration duration, @Nullable String reason) throws InterruptedException {
        return new GrantRequest(client, namespace).make(name, rule, duration, reason);
    }

    @Override
    public List<String> caveats() {
        PodCondition condition = PodRow.conditionOf(pod);
        return condition.state().isInForce()
                ? List.of()
                : List.of(
                        "Pod " + this + " is " + condition.state().label() + ". " + Printable.of(condition.message()));
    }

    @Override
    public String allowOptions() {
        return " --pod " + this;
    }

    @Override
    public void close() {
        client.close();
    }

    @Override
    public String toString() {
        return namespace + "/" + name;
    }
}
