package dev.postern.proxy.intercept.credential;

import dev.postern.policy.Flow;
import dev.postern.policy.Verdict;
import dev.postern.proxy.intercept.filter.FilterContext;
import dev.postern.proxy.intercept.filter.HeaderFields;
import dev.postern.proxy.intercept.filter.RequestDenial;
import dev.postern.proxy.intercept.filter.RequestFailure;
import dev.postern.proxy.intercept.filter.RequestPermit;
import dev.postern.proxy.intercept.filter.RequestStop;
import io.netty.handler.codec.http.HttpHeaders;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * The object that a copy in S3 reads, which a header names. The copy passes only if a GET of that object would, with the
 * same keys.
 *
 * @param key escaped, with a leading slash
 * @param version empty, or a query
 */
record CopySource(String bucket, String key, String version) {
    private static final String HEADER = "x-amz-copy-source";

    /** Other stores have a header of their own beside S3's, and CGI takes an underscore for a hyphen. */
    private static final Pattern ANY_STORES_HEADER = Pattern.compile("(?i)x[-_][a-z]+[-_]copy[-_](source|from)");

    private static final Pattern VALUE = Pattern.compile("([^?]+)(\\?versionId=[\\w.%+=-]+)?");
    private static final Pattern BUCKET_AND_KEY = Pattern.compile("/?(\\w[\\w.-]*)/(.+)", Pattern.DOTALL);

    /**
     * The host from its last label s3, or at AWS s3-*, as in s3.us-east-1.amazonaws.com. What stands before that is a
     * bucket. No bucket can be named s3.
     */
    private static final Pattern ENDPOINT = Pattern.compile("(?:.*\\.)?(s3\\..+|s3-.*\\.amazonaws\\.com(?:\\.cn)?)");

    /** It also writes the header anew, so that the server cannot read it in another way. */
    static void check(FilterContext context) throws RequestStop {
        for (Map.Entry<String, String> parameter :
                QueryString.parameters(context.request().target())) {
            if (parameter.getKey().equalsIgnoreCase(HEADER)) {
                throw unreadable();
            }
        }
        HttpHeaders headers = context.request().headers();
        for (String name : headers.names()) {
            if (ANY_STORES_HEADER.matcher(name).matches() && !name.equalsIgnoreCase(HEADER)) {
                throw unreadable();
            }
        }
        if (!headers.contains(HEADER)) {
            return;
        }
        List<String> values = headers.getAll(HEADER);
        CopySource source = parse(values.size() == 1 ? values.getFirst() : "");
        if (!source.mayRead(context)) {
            throw RequestFailure.ofRefusal(
                    403,
                    "The request copies from " + source.bucket + source.key
                            + ", and no rule with this credential allows a GET of that"
                            + " object in that bucket. Name the bucket in an http list.");
        }
        headers.set(HEADER, source.toString());
    }

    static CopySource parse(String header) throws RequestDenial {
        Matcher value = VALUE.matcher(header);
        Matcher object = BUCKET_AND_KEY.matcher(
                value.matches() ? HeaderFields.formDecoded(value.group(1).replace("+", "%2B")) : "");
        if (!object.matches()) {
            throw unreadable();
        }
        String key = "/" + AwsSignature.escapePath(object.group(2));
        if (key.matches(".*/\\.\\.?(/.*)?")) {
            // A store that resolves dots would leave the bucket, and a rule for a bucket's own host would not show it.
            throw unreadable();
        }
        return new CopySource(object.group(1), key, Objects.requireNonNullElse(value.group(2), ""));
    }

    @Override
    public String toString() {
        return bucket + key + version;
    }

    private boolean mayRead(FilterContext context) {
        String host = Objects.requireNonNull(context.flow().host());
        Matcher endpoint = ENDPOINT.matcher(host);
        if (endpoint.matches()) {
            return mayGet(context, endpoint.group(1), "/" + bucket + key)
                    || mayGet(context, bucket + "." + endpoint.group(1), key);
        }
        // Another store's host may be one bucket's own. A rule that takes any first segment then confines only the
        // host.
        return mayGet(context, host, "/" + bucket + key)
                && (host.startsWith(bucket + ".") ? mayGet(context, host, key) : !mayGet(context, host, "/-" + key));
    }

    private static boolean mayGet(FilterContext context, String host, String path) {
        Flow own = context.flow();
        Flow flow = host.equals(own.host()) ? own : Flow.tcp(host, null, own.port());
        Verdict verdict = context.decider().request(flow, "GET", path);
        return RequestPermit.credentialsOf(verdict)
                .equals(RequestPermit.credentialsOf(context.permit().verdict()));
    }

    private static RequestDenial unreadable() {
        return RequestDenial.malformed("The source of a copy must be one " + HEADER + " header, with BUCKET/KEY and at"
                + " most a versionId. An ARN, and a key with a . or .. segment, cannot be checked against the policy.");
    }
}
