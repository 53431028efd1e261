package dev.postern.cli.policy;

import com.fasterxml.jackson.core.JsonParser;
import dev.postern.policy.Address;
import dev.postern.policy.Flow;
import dev.postern.policy.HostNames;
import dev.postern.policy.Ports;
import dev.postern.policy.Protocol;
import dev.postern.policy.explain.SmallestRule;
import dev.postern.policy.parse.Printable;
import java.io.IOException;
import java.time.Instant;
import java.time.format.DateTimeFormatter;
import java.time.format.DateTimeFormatterBuilder;
import java.time.format.DateTimeParseException;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * One decision read back from a log.
 *
 * @param flow its host is printable, but need not be a valid name
 */
public record LogLine(
        String event, String verdict, Flow flow, @Nullable Instant time, Map<String, String> fields) {
    private static final List<String> EVENTS = List.of("dns", "connect", "request");
    private static final List<String> VERDICTS = List.of("allow", "would-deny", "deny");
    private static final Map<String, Protocol> PROTOCOLS =
            Map.of("tcp", Protocol.TCP, "udp", Protocol.UDP, "other", Protocol.OTHER);
    private static final DateTimeFormatter TIME = new DateTimeFormatterBuilder()
            .append(DateTimeFormatter.ISO_LOCAL_DATE_TIME)
            .appendPattern("[XXX][XX]")
            .toFormatter(Locale.ROOT);
    private static final List<String> COUNTS = List.of("bytesOut", "bytesIn", "count", "failed");
    private static final int MAX_HOST = 253;
    private static final int MAX_SUBJECT = 300;

    /** The fields of one line as the sidecar wrote it; none if it is not a JSON object. */
    public static Map<String, String> fieldsOf(String line) {
        try (JsonParser json = StreamingJson.parser(line.toCharArray(), 0)) {
            return StreamingJson.readFlat(json);
        } catch (IOException notJson) {
            return Map.of();
        }
    }

    /** Null unless the fields make a whole decision. */
    public static @Nullable LogLine of(Map<String, String> fields) {
        String event = word(fields, isSummary(fields) ? "of" : "event", "");
        String verdict = word(fields, "verdict", "");
        String name = fields.getOrDefault("host", "");
        Address literal = Address.tryParse(name);
        Address address = literal != null ? literal : Address.tryParse(fields.getOrDefault("address", ""));
        String host = name.isEmpty() || literal != null
                ? null
                : Objects.requireNonNullElseGet(HostNames.normalize(name), () -> Printable.of(name, MAX_HOST));
        Protocol protocol = PROTOCOLS.get(word(fields, "protocol", "tcp"));
        long port = number(fields, "port");
        String timeText = fields.get("time");
        Instant time = timeText == null ? null : time(timeText);
        boolean needsPort = !event.equals("dns") && protocol != Protocol.OTHER;
        if (protocol == null
                || (timeText != null && time == null)
                || COUNTS.stream().anyMatch(count -> number(fields, count) < 0)
                || !EVENTS.contains(event)
                || !VERDICTS.contains(verdict)
                || (host == null && address == null)
                || (needsPort && (port < 1 || port > Ports.MAX))) {
            return null;
        }
        return new LogLine(event, verdict, new Flow(host, address, (int) port, protocol), time, fields);
    }

    private static String word(Map<String, String> fields, String name, String ifAbsent) {
        return fields.getOrDefault(name, ifAbsent).strip().toLowerCase(Locale.ROOT);
    }

    /** Zero where the field is absent, and negative where it is no count. Some log stores turn 443 into 443.0. */
    public static long number(Map<String, String> fields, String name) {
        String text = word(fields, name, "0");
        try {
            return Long.parseLong(text.endsWith(".0") ? text.substring(0, text.length() - 2) : text);
        } catch (NumberFormatException notANumber) {
            return -1;
        }
    }

    public boolean isLookup() {
        return event.equals("dns");
    }

    public boolean isDenied() {
        return verdict.equals("deny");
    }

    /** In a flood, one line stands for many decisions about one destination. */
    static boolean isSummary(Map<String, String> fields) {
        return "suppressed".equals(fields.get("event"));
    }

    /** The second line of a long connection counts only if it is a revocation. */
    long decisions() {
        if (isSummary(fields)) {
            return number(fields, "count");
        }
        return "true".equals(fields.get("closing")) && !isDenied() ? 0 : 1;
    }

    long failures() {
        return fields.containsKey("error") ? 1 : number(fields, "failed");
    }

    /** The host, or else the address. */
    public String target() {
        return flow.host() != null ? flow.host() : String.valueOf(flow.address());
    }

    /** What the workload asked for, safe to print. */
    public String subject() {
        if (isLookup()) {
            return "lookup " + target();
        }
        String method = fields.get("method");
        String operation = fields.get("operation");
        String resource = fields.getOrDefault("path", "") + (operation == null ? "" : " (" + operation + ")");
        return method == null
                ? flow.destination()
                : Printable.of(method + " " + flow.destination() + resource, MAX_SUBJECT);
    }

    public String code() {
        return fields.getOrDefault("code", "");
    }

    /** The rule that would allow what was denied, if a grant could help. */
    public @Nullable String smallestRule() {
        Flow named = new Flow(fields.getOrDefault("alias", flow.host()), flow.address(), flow.port(), flow.protocol());
        return SmallestRule.of(code(), named, fields.get("method"), fields.get("path"), fields.get("operation"));
    }

    List<Address> answers() {
        return Arrays.stream(fields.getOrDefault("answers", "").split(" "))
                .map(Address::tryParse)
                .filter(Objects::nonNull)
                .toList();
    }

    static @Nullable Instant time(String text) {
        try {
            return TIME.parse(text.strip().replace(' ', 'T'), Instant::from);
        } catch (DateTimeParseException odd) {
            return null;
        }
    }
}
