package dev.postern.proxy.intercept.credential;

import static dev.postern.proxy.intercept.filter.HeaderFields.formDecoded;

import dev.postern.policy.RequestPath;
import dev.postern.proxy.intercept.filter.HeaderFields;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** The query of a request's target. Its text is bytes, one to a char. */
final class QueryString {
    private QueryString() {}

    /** Each parameter's name and value, decoded. */
    static List<Map.Entry<String, String>> parameters(String target) {
        List<Map.Entry<String, String>> parameters = new ArrayList<>();
        for (String piece : pieces(target)) {
            if (!piece.isEmpty()) {
                int equals = piece.indexOf('=');
                parameters.add(Map.entry(nameOf(piece), equals < 0 ? "" : formDecoded(piece.substring(equals + 1))));
            }
        }
        return parameters;
    }

    /** Appends the parameters, and removes the client's of the same names. The rest stays byte for byte. */
    static String with(String target, Map<String, String> parameters) {
        List<String> pieces = new ArrayList<>(pieces(target));
        pieces.removeIf(piece -> parameters.containsKey(nameOf(piece)));
        parameters.forEach((name, value) -> pieces.add(name + "=" + HeaderFields.percentEncoded(value)));
        return RequestPath.withoutQuery(target) + "?" + String.join("&", pieces);
    }

    private static List<String> pieces(String target) {
        int start = target.indexOf('?') + 1;
        return start == 0 || start == target.length()
                ? List.of()
                : List.of(target.substring(start).split("&", -1));
    }

    private static String nameOf(String piece) {
        int equals = piece.indexOf('=');
        return formDecoded(equals < 0 ? piece : piece.substring(0, equals));
    }
}
