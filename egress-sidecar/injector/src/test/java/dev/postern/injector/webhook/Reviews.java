package dev.postern.injector.webhook;

import static dev.postern.injector.Fixtures.yaml;
import static java.util.stream.Collectors.toSet;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.postern.injector.layers.FakeLayers;
import dev.postern.injector.layers.Layers;
import dev.postern.injector.pod.JsonTrees;
import dev.postern.injector.pod.NamedPolicy;
import dev.postern.injector.pod.PodDocument;
import dev.postern.injector.pod.PodJson;
import dev.postern.injector.pod.Scope;
import dev.postern.injector.pod.Seal;
import dev.postern.injector.pod.SidecarSettings;
import io.fabric8.zjsonpatch.JsonPatch;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;

/** Plays the API server's part in admission, for one namespace. */
final class Reviews implements Cluster {
    static final SidecarSettings SETTINGS = new SidecarSettings(
            "postern:1",
            "IfNotPresent",
            List.of("registry"),
            SidecarSettings.defaultResources(),
            "300m",
            "{\"deny\":[\"evil.test\"]}",
            "PEM",
            "http://proxy.test:3128",
            "proxy-login",
            ".corp.test",
            "10.96.0.10",
            List.of("8.8.8.8"),
            Map.of("POSTERN_DENIAL_NOTE", "Ask $(US)"),
            Set.of("sts.test", "vault.test"),
            true,
            "");

    final Map<String, NamedPolicy> policies = new HashMap<>();
    final AdmissionHandler admission;

    final FakeLayers source = new FakeLayers();
    final Map<String, PodJson> pods = new HashMap<>();
    private final Layers layers = source.over(PodDocument.denyAll("guardrail"));

    Reviews() {
        this(SETTINGS);
    }

    Reviews(SidecarSettings settings) {
        admission = new AdmissionHandler(settings, this);
        define("default", """
                allow:
                  - {host: api.test, credential: {from: {secret: github, key: token}, as: bearer, expose: GITHUB_TOKEN}}
                """);
        define("other", "allow: [{host: b.test, credential: {from: {secret: model, key: k}, expose: MODEL_KEY}}]");
    }

    void define(String name, String spec) {
        policies.put(name, NamedPolicy.compile(name, yaml(spec)));
    }

    /** A pod with one container; each argument is the inside of a YAML flow map. */
    static ObjectNode pod(String metadata, String spec, String container) {
        ObjectNode pod = yaml("{metadata: {%s}, spec: {%s}}".formatted(metadata, spec));
        pod.withArray("/spec/containers")
                .insert(0, yaml("{name: app, image: app}").setAll(yaml("{" + container + "}")));
        return pod;
    }

    static ObjectNode creation(JsonNode object) {
        return JsonTrees.object()
                .put("uid", "1")
                .put("namespace", "sandbox")
                .put("operation", "CREATE")
                .set("object", object);
    }

    static ObjectNode update(JsonNode object, JsonNode old, String subResource) {
        return creation(object)
                .put("operation", "UPDATE")
                .put("subResource", subResource)
                .set("oldObject", old);
    }

    static ObjectNode patched(ObjectNode object, AdmissionAnswer answer) {
        return (ObjectNode) JsonPatch.apply(JsonTrees.MAPPER.valueToTree(answer.patch()), object.deepCopy());
    }

    ObjectNode inject(ObjectNode pod, Scope scope) {
        return patched(pod, admission.mutate(creation(pod), scope));
    }

    ObjectNode inject(ObjectNode pod) {
        return inject(pod, Scope.ENABLED);
    }

    /** Both webhooks in turn. */
    List<String> problemsOf(ObjectNode pod, Scope scope) {
        AdmissionAnswer mutation = admission.mutate(creation(pod), scope);
        return mutation.problems().isEmpty() ? judge(patched(pod, mutation), scope) : mutation.problems();
    }

    List<String> judge(ObjectNode finalPod, Scope scope) {
        return admission.validate(creation(finalPod), scope).problems();
    }

    static Map<String, String> variables(JsonNode container) {
        Map<String, String> variables = new HashMap<>();
        container.path("env").forEach(v -> variables.put(JsonTrees.text(v, "/name"), JsonTrees.text(v, "/value")));
        return variables;
    }

    @Override
    public Layers layers() {
        return layers;
    }

    @Override
    public Optional<PodJson> pod(String namespace, String name) {
        return Optional.ofNullable(pods.get(name));
    }

    @Override
    public NamedPolicy policy(String namespace, String name) {
        return policies.getOrDefault(name, new NamedPolicy.Missing(name));
    }

    @Override
    public Set<String> credentialSecrets(String namespace) {
        return policies.values().stream()
                .flatMap(policy -> policy.secrets().stream())
                .collect(toSet());
    }

    @Override
    public String runtimeHandler(String runtimeClass) {
        return switch (runtimeClass) {
            case "sandboxed" -> "runsc";
            case "kata" -> "kata-qemu";
            default -> throw new IllegalStateException("the API server is away");
        };
    }

    @Override
    public String controllerPin() {
        return "the-pin";
    }

    @Override
    public Seal seal() {
        return new Seal(new byte[] {1, 2, 3});
    }
}
