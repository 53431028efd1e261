package dev.postern.injector.pod;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** A pod or a pod template. */
public record PodJson(ObjectNode json) {
    static final String INIT = "initContainers";
    static final String MAIN = "containers";
    static final String EPHEMERAL = "ephemeralContainers";

    public @Nullable String label(String key) {
        return json.at("/metadata/labels").path(key).textValue();
    }

    public @Nullable String annotation(String key) {
        return json.at("/metadata/annotations").path(key).textValue();
    }

    /** The name of the EgressPolicy that the pod asks for. */
    public String policyName() {
        return Objects.requireNonNullElse(label(Names.POLICY_LABEL), Names.DEFAULT_POLICY);
    }

    /** Reliable only for a pod that has passed admission, since anyone can set the label on a new one. */
    public boolean isInjected() {
        return label(Names.SIDECAR_LABEL) != null;
    }

    /** The pod is in node mode: its container {@code postern} is a plain init container, and its node's agent enforces. */
    public boolean isBehindGate() {
        // An earlier release let the author of a pod with a sidecar set the annotation.
        boolean hasSidecar =
                JsonTrees.text(json, "/spec/initContainers/0/restartPolicy").equals("Always");
        return asksForGate() && !hasSidecar;
    }

    boolean asksForGate() {
        return annotation(Names.GATE_ANNOTATION) != null;
    }

    List<String> omittedTrustVariables() {
        return namesIn(Names.OMIT_TRUST_ANNOTATION);
    }

    List<String> variablesToExpose() {
        return namesIn(Names.EXPOSE_ANNOTATION);
    }

    private List<String> namesIn(String annotation) {
        return Stream.of(Objects.toString(annotation(annotation), "").split("[,\\s]+", -1))
                .filter(name -> !name.isEmpty())
                .toList();
    }

    public PodJson copy() {
        return new PodJson(json.deepCopy());
    }

    JsonNode spec() {
        return json.path("spec");
    }

    List<ObjectNode> list(String field) {
        return JsonTrees.objects(spec().path(field));
    }

    Optional<ObjectNode> find(String field, String name) {
        return JsonTrees.named(spec().path(field), name).findFirst();
    }

    /** Every container but the init container of that name. */
    List<ObjectNode> containersBeside(String sidecar) {
        return Stream.of(
                        list(INIT).stream().filter(c -> !JsonTrees.name(c).equals(sidecar)),
                        list(MAIN).stream(),
                        list(EPHEMERAL).stream())
                .flatMap(containers -> containers)
                .toList();
    }

    List<ObjectNode> ephemeralContainersNotIn(PodJson old) {
        return list(EPHEMERAL).stream()
                .filter(container ->
                        old.find(EPHEMERAL, JsonTrees.name(container)).isEmpty())
                .toList();
    }

    void setList(String field, List<ObjectNode> items) {
        JsonTrees.setList(json.withObjectProperty("spec"), field, items);
    }

    /** The labels or the annotations, to be edited. */
    ObjectNode metadata(String field) {
        return json.withObjectProperty("metadata").withObjectProperty(field);
    }
}
