package dev.postern.injector.pod;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.util.List;
import java.util.TreeMap;
import java.util.stream.Stream;

/** Small tools for JSON trees. Trees rather than typed models, so that fields we do not know survive. */
public final class JsonTrees {
    public static final ObjectMapper MAPPER = new ObjectMapper();

    private JsonTrees() {}

    public static ObjectNode object() {
        return MAPPER.createObjectNode();
    }

    public static List<ObjectNode> objects(JsonNode array) {
        return array.valueStream()
                .filter(JsonNode::isObject)
                .map(ObjectNode.class::cast)
                .toList();
    }

    public static List<String> strings(JsonNode array) {
        return array.valueStream().map(JsonNode::asText).toList();
    }

    /** As the policy's parser reads a list: a lone entry needs no brackets, and lists within it are flattened. */
    public static Stream<JsonNode> entries(JsonNode list) {
        if (list.isArray()) {
            return list.valueStream().flatMap(JsonTrees::entries);
        }
        return list.isMissingNode() || list.isNull() ? Stream.empty() : Stream.of(list);
    }

    /** The text at a JSON pointer; empty when it is absent or null. */
    public static String text(JsonNode node, String pointer) {
        return node.at(pointer).asText("");
    }

    public static String name(JsonNode node) {
        return text(node, "/name");
    }

    static Stream<ObjectNode> named(JsonNode array, String name) {
        return objects(array).stream().filter(item -> name(item).equals(name));
    }

    /** Sets a list, or removes it when empty, as the API server would. */
    static void setList(ObjectNode parent, String field, List<? extends JsonNode> items) {
        if (items.isEmpty()) {
            parent.remove(field);
        } else {
            parent.putArray(field).addAll(items);
        }
    }

    /** A copy with keys sorted and null or empty-string fields left out: the same before and after the API server. */
    static JsonNode canonical(JsonNode node) {
        if (node.isArray()) {
            ArrayNode copy = MAPPER.createArrayNode();
            node.forEach(item -> copy.add(canonical(item)));
            return copy;
        }
        if (!node.isObject()) {
            return node;
        }
        TreeMap<String, JsonNode> sorted = new TreeMap<>();
        node.forEachEntry((key, value) -> {
            if (!value.isNull() && !"".equals(value.textValue())) {
                sorted.put(key, canonical(value));
            }
        });
        return object().setAll(sorted);
    }
}
