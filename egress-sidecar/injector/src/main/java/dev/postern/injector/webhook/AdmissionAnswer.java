package dev.postern.injector.webhook;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.postern.injector.pod.JsonTrees;
import dev.postern.injector.pod.PodJson;
import java.util.Base64;
import java.util.List;

/** The answer to an admission request. Any problem refuses it. */
record AdmissionAnswer(List<String> problems, List<String> warnings, List<ObjectNode> patch) {
    static final AdmissionAnswer ALLOW = new AdmissionAnswer(List.of(), List.of(), List.of());

    static AdmissionAnswer judged(List<String> problems, List<String> warnings) {
        return new AdmissionAnswer(problems, warnings, List.of());
    }

    static AdmissionAnswer refuse(String problem) {
        return judged(List.of(problem), List.of());
    }

    /** Injection adds and replaces whole fields of metadata and spec, and removes none. */
    static AdmissionAnswer patched(PodJson before, PodJson after, List<String> warnings) {
        ArrayNode patch = JsonTrees.MAPPER.createArrayNode();
        for (String part : List.of("metadata", "spec")) {
            JsonNode old = before.json().path(part);
            after.json().path(part).forEachEntry((field, value) -> {
                if (!value.equals(old.get(field))) {
                    patch.addObject()
                            .put("op", "add")
                            .put("path", "/" + part + "/" + field)
                            .set("value", value);
                }
            });
        }
        return new AdmissionAnswer(List.of(), warnings, JsonTrees.objects(patch));
    }

    ObjectNode toReview(String uid) {
        ObjectNode review =
                JsonTrees.object().put("apiVersion", "admission.k8s.io/v1").put("kind", "AdmissionReview");
        ObjectNode response = review.putObject("response").put("uid", uid).put("allowed", problems.isEmpty());
        if (!problems.isEmpty()) {
            String message = problems.size() == 1 ? problems.getFirst() : "\n- " + String.join("\n- ", problems);
            response.putObject("status").put("code", 403).put("message", message);
        }
        // The API server drops a warning that holds a control character.
        warnings.forEach(warning -> response.withArrayProperty("warnings").add(warning.replaceAll("\\p{Cntrl}+", " ")));
        if (!patch.isEmpty()) {
            byte[] operations =
                    JsonTrees.MAPPER.createArrayNode().addAll(patch).toString().getBytes(UTF_8);
            response.put("patchType", "JSONPatch")
                    .put("patch", Base64.getEncoder().encodeToString(operations));
        }
        return review;
    }
}
