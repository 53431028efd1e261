package dev.postern.proxy.intercept.filter;

import static io.netty.handler.codec.http.HttpHeaderNames.CONNECTION;
import static io.netty.handler.codec.http.HttpHeaderNames.CONTENT_LENGTH;
import static io.netty.handler.codec.http.HttpHeaderNames.CONTENT_TYPE;
import static io.netty.handler.codec.http.HttpHeaderNames.COOKIE;
import static io.netty.handler.codec.http.HttpHeaderNames.HOST;
import static io.netty.handler.codec.http.HttpHeaderNames.TE;
import static io.netty.handler.codec.http.HttpHeaderNames.TRANSFER_ENCODING;
import static io.netty.handler.codec.http.HttpHeaderNames.UPGRADE;
import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufAllocator;
import io.netty.buffer.Unpooled;
import io.netty.handler.codec.http.DefaultHttpHeaders;
import io.netty.handler.codec.http.HttpHeaderValues;
import io.netty.handler.codec.http.HttpHeaders;
import io.netty.handler.codec.http2.Http2Headers;
import io.netty.util.AsciiString;
import java.net.URLDecoder;
import java.util.HexFormat;
import java.util.Iterator;
import java.util.List;
import java.util.Map;

/** Headers and trailers on their way from one connection to another. */
public final class HeaderFields {
    public static final long UNKNOWN_LENGTH = -1;
    /** The most that a head, or a set of trailers, may take. */
    public static final int MAX_BYTES = 64 * 1024;

    /** The heap that a field takes besides its text. */
    public static final int FIELD_HEAP = 128;

    private static final List<AsciiString> HOP_BY_HOP = List.of(
            CONNECTION,
            TE,
            TRANSFER_ENCODING,
            UPGRADE,
            AsciiString.cached("keep-alive"),
            AsciiString.cached("proxy-connection"),
            AsciiString.cached("http2-settings"));
    private static final HexFormat PERCENT = HexFormat.of().withUpperCase();

    private HeaderFields() {}

    public static void removeHopByHop(HttpHeaders headers) {
        // gRPC needs it, and trailers do pass.
        boolean trailers = headers.contains(TE) && headers.containsValue(TE, HttpHeaderValues.TRAILERS, true);
        removeNamedByConnection(headers);
        for (int i = 0; i < HOP_BY_HOP.size(); i++) {
            headers.remove(HOP_BY_HOP.get(i));
        }
        if (trailers) {
            headers.add(TE, HttpHeaderValues.TRAILERS);
        }
    }

    /** Whether the field says where a message goes or where it ends, so that nothing may add or alter it. */
    public static boolean isStructural(CharSequence name) {
        for (int i = 0; i < HOP_BY_HOP.size(); i++) {
            if (HOP_BY_HOP.get(i).contentEqualsIgnoreCase(name)) {
                return true;
            }
        }
        return HOST.contentEqualsIgnoreCase(name) || CONTENT_LENGTH.contentEqualsIgnoreCase(name);
    }

    /** About what they take in memory. */
    public static int heapSize(HttpHeaders headers) {
        return wireSize(headers) + headers.size() * FIELD_HEAP;
    }

    /** Their length as lines of HTTP/1.1. */
    public static int wireSize(HttpHeaders headers) {
        int size = 0;
        for (var all = headers.iteratorCharSequence(); all.hasNext(); ) {
            var header = all.next();
            size += header.getKey().length() + header.getValue().length() + ": \r\n".length();
        }
        return size;
    }

    /** Netty's decoders have checked that there is at most one length, and that it is a number. */
    public static long contentLength(HttpHeaders headers, long otherwise) {
        String length = headers.get(CONTENT_LENGTH);
        return length == null ? otherwise : Long.parseLong(length);
    }

    public static boolean isGrpc(HttpHeaders headers) {
        return AsciiString.regionMatches(headers.get(CONTENT_TYPE, ""), true, 0, "application/grpc", 0, 16);
    }

    /** It carries its trailers inside the body. */
    public static boolean isGrpcWeb(HttpHeaders headers) {
        return AsciiString.regionMatches(headers.get(CONTENT_TYPE, ""), true, 0, "application/grpc-web", 0, 20);
    }

    /** Throws {@link IllegalArgumentException} if a name or a value could not stand in HTTP/1.1. */
    public static HttpHeaders fromHttp2(Http2Headers fields) {
        HttpHeaders headers = new DefaultHttpHeaders();
        CharSequence authority = fields.authority();
        if (authority != null) {
            headers.add(HOST, authority.toString());
        }
        for (Map.Entry<CharSequence, CharSequence> field : fields) {
            CharSequence name = field.getKey();
            boolean repeatsAuthority =
                    HOST.contentEquals(name) && AsciiString.contentEqualsIgnoreCase(authority, field.getValue());
            if (!Http2Headers.PseudoHeaderName.hasPseudoHeaderFormat(name) && !repeatsAuthority) {
                headers.add(name, field.getValue().toString().trim());
            }
        }
        if (headers.contains(COOKIE)) {
            headers.set(COOKIE, String.join("; ", headers.getAll(COOKIE)));
        }
        return headers;
    }

    public static Http2Headers toHttp2(HttpHeaders headers, Http2Headers fields) {
        for (Iterator<Map.Entry<CharSequence, CharSequence>> all = headers.iteratorCharSequence(); all.hasNext(); ) {
            Map.Entry<CharSequence, CharSequence> header = all.next();
            if (!HOST.contentEqualsIgnoreCase(header.getKey())) {
                fields.add(AsciiString.of(header.getKey()).toLowerCase(), header.getValue());
            }
        }
        return fields;
    }

    /** The text's UTF-8, one byte to a char, which is how heads are held here. */
    public static String asBytes(String text) {
        return new String(text.getBytes(UTF_8), ISO_8859_1);
    }

    /** Off the heap, since it may have to wait for a slow peer. */
    public static ByteBuf toBuffer(String bytes) {
        return bytes.isEmpty()
                ? Unpooled.EMPTY_BUFFER
                : ByteBufAllocator.DEFAULT.directBuffer(bytes.length()).writeBytes(bytes.getBytes(ISO_8859_1));
    }

    /** Escapes all but the unreserved bytes, which is right in a path, a query and a form alike. */
    public static String percentEncoded(String bytes) {
        StringBuilder encoded = new StringBuilder();
        for (int i = 0; i < bytes.length(); i++) {
            char c = bytes.charAt(i);
            if (c < 128 && (Character.isLetterOrDigit(c) || "-._~".indexOf(c) >= 0)) {
                encoded.append(c);
            } else {
                encoded.append('%').append(PERCENT.toHexDigits((byte) c));
            }
        }
        return encoded.toString();
    }

    /** A plus is a space, and text with a broken escape stays as it is. */
    public static String formDecoded(String text) {
        try {
            return URLDecoder.decode(text, ISO_8859_1);
        } catch (IllegalArgumentException _) {
            return text;
        }
    }

    private static void removeNamedByConnection(HttpHeaders headers) {
        if (!headers.contains(CONNECTION)) {
            return;
        }
        for (String list : headers.getAll(CONNECTION)) {
            for (String item : list.split(",", -1)) {
                String name = item.trim();
                if (!HOST.contentEqualsIgnoreCase(name) && !CONTENT_LENGTH.contentEqualsIgnoreCase(name)) {
                    headers.remove(name);
                }
            }
        }
    }
}
