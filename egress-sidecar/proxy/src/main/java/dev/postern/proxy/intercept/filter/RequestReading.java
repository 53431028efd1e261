package dev.postern.proxy.intercept.filter;

import io.netty.util.AsciiString;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;

/** A method and target that an origin may take a request for. Many frameworks let a header or a parameter say so. */
public record RequestReading(String method, String target) {
    public static final String OTHER_CREDENTIAL =
            "The request overrides its method or path with one that has another credential. Send it without the override.";

    private static final Set<String> METHOD_HEADERS =
            Set.of("x-http-method-override", "x-http-method", "x-method-override");
    private static final Set<String> TARGET_HEADERS = Set.of("x-original-url", "x-rewrite-url");
    private static final int MAX_OVERRIDES = 4;

    /** The request as it stands, first, and then as each override would have it. */
    public static List<RequestReading> of(InspectedRequest request) throws RequestDenial {
        RequestReading plain = new RequestReading(request.method(), request.target());
        if (!mayOverride(request)) {
            return List.of(plain);
        }
        List<String> methods = new ArrayList<>(List.of(request.method()));
        List<String> targets = new ArrayList<>(List.of(request.target()));
        for (Map.Entry<String, String> header : request.headers()) {
            String name = canonical(header.getKey());
            if (METHOD_HEADERS.contains(name)) {
                addMethods(methods, header.getValue());
            } else if (TARGET_HEADERS.contains(name)) {
                targets.add(header.getValue());
            }
        }
        for (String parameter : query(request).split("[&;]", -1)) {
            String decoded = HeaderFields.formDecoded(parameter);
            int equals = decoded.indexOf('=');
            String name = canonical(decoded.substring(0, Math.max(equals, 0)));
            // Google's APIs read $httpMethod.
            if (name.equals("-method") || name.equals("$httpmethod") || METHOD_HEADERS.contains(name)) {
                addMethods(methods, decoded.substring(equals + 1));
            }
        }
        if (methods.size() + targets.size() - 2 > MAX_OVERRIDES) {
            throw RequestDenial.malformed("The request overrides its method or path too many times.");
        }
        return methods.stream()
                .flatMap(method -> targets.stream().map(target -> new RequestReading(method, target)))
                .toList();
    }

    public static boolean isOverride(String header) {
        return METHOD_HEADERS.contains(canonical(header)) || TARGET_HEADERS.contains(canonical(header));
    }

    /** The origin would send the request back as its body. */
    public boolean isEchoed() {
        return method.equalsIgnoreCase("TRACE") || method.equalsIgnoreCase("TRACK");
    }

    private static boolean mayOverride(InspectedRequest request) {
        Iterator<Map.Entry<CharSequence, CharSequence>> all = request.headers().iteratorCharSequence();
        while (all.hasNext()) {
            CharSequence name = all.next().getKey();
            if (AsciiString.toLowerCase(name.charAt(0)) == 'x' && isOverride(name.toString())) {
                return true;
            }
        }
        String query = query(request);
        return query.indexOf('%') >= 0 || AsciiString.containsIgnoreCase(query, "method");
    }

    /** Only words are taken. No server takes other text for a method, and it must stay out of the log. */
    private static void addMethods(List<String> methods, String list) {
        for (String item : list.split(",", -1)) {
            String method = item.trim().toUpperCase(Locale.ROOT);
            if (method.matches("[A-Z-]{1,20}")) {
                methods.add(method);
            }
        }
    }

    private static String query(InspectedRequest request) {
        int mark = request.target().indexOf('?');
        return mark < 0 ? "" : request.target().substring(mark + 1);
    }

    /** CGI and PHP treat a hyphen, an underscore and a dot alike. */
    private static String canonical(String name) {
        return name.toLowerCase(Locale.ROOT).replace('_', '-').replace('.', '-');
    }
}
