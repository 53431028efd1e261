package dev.postern.proxy.intercept.credential;

import dev.postern.policy.Verdict;
import dev.postern.proxy.intercept.filter.FilterContext;
import dev.postern.proxy.intercept.filter.FilterStep;
import dev.postern.proxy.intercept.filter.InspectedRequest;
import dev.postern.proxy.intercept.filter.RequestFailure;
import dev.postern.proxy.intercept.filter.RequestFilter;
import dev.postern.proxy.intercept.filter.RequestPermit;
import dev.postern.proxy.intercept.filter.RequestStop;
import io.netty.buffer.ByteBuf;
import java.security.MessageDigest;
import java.time.Instant;
import java.util.HexFormat;
import org.jspecify.annotations.Nullable;

/**
 * Signs a request again that the workload signed with placeholder keys. It comes last, since a signature covers what
 * the other filters change. A body streams if the client gave its hash or left it unsigned, as S3's clients do. Any other
 * is held until it has been hashed.
 */
public final class AwsSigningFilter implements RequestFilter {
    /** Bedrock takes requests of up to 25 MB. The budget for all held bytes has room for one. */
    static final int MAX_HASHED = 25 << 20;

    private final CredentialFilter<?> credentials;
    private final RedactionFilter redaction;
    private @Nullable PlaceholderSignature original;
    private @Nullable MessageDigest body;
    private int hashed;

    /** The other two must come earlier in the same chain. */
    public AwsSigningFilter(CredentialFilter<?> credentials, RedactionFilter redaction) {
        this.credentials = credentials;
        this.redaction = redaction;
    }

    @Override
    public FilterStep onRequest(FilterContext context) throws RequestStop {
        AwsKeys keys = credentials.awsKeys();
        if (keys == null) {
            return FilterStep.LEAVE;
        }
        InspectedRequest request = context.request();
        if (original == null) {
            original = PlaceholderSignature.of(request);
            checkService(original.signature().service(), context);
        }
        String payloadHash = original.payloadHash() != null ? original.payloadHash() : hashBody(context);
        if (payloadHash == null) {
            return FilterStep.MORE_BODY;
        }
        checkReach(context);
        redaction.hideSignature(original.signature().sign(request, payloadHash, keys, Instant.now()));
        return FilterStep.FORWARD;
    }

    @Override
    public int maxHeld() {
        return MAX_HASHED;
    }

    @Override
    public void recheck(FilterContext context) throws RequestStop {
        if (original != null && !context.isSent()) {
            checkReach(context);
        }
    }

    /** MinIO and Ceph serve STS on the store's own host, where {@code postern check} cannot warn of it. */
    private static void checkService(String service, FilterContext context) throws RequestFailure {
        if ((service.equals("sts") || service.equals("iam"))
                && !String.valueOf(context.flow().host()).matches("(.*\\.)?" + service + "(-fips)?\\..*")) {
            throw RequestFailure.ofRefusal(
                    400,
                    "The request cannot be signed again: the answers of " + service + " would hand real keys to the"
                            + " workload, and this host's name does not say that it is that service.");
        }
    }

    /** A request can do more than its method and path say. */
    private static void checkReach(FilterContext context) throws RequestStop {
        CopySource.check(context);
        InspectedRequest request = context.request();
        if (request.method().equals("POST")
                || QueryString.parameters(request.target()).stream()
                        .noneMatch(parameter -> parameter.getKey().equals("Action"))) {
            return;
        }
        Verdict asPost = context.decider().request(context.flow(), "POST", request.target());
        if (!RequestPermit.credentialsOf(asPost)
                .equals(RequestPermit.credentialsOf(context.permit().verdict()))) {
            throw RequestFailure.ofRefusal(
                    403,
                    "EC2, SQS and others run the Action in a query as they would a POST, and no rule with this"
                            + " credential allows a POST to this path. Add one to the rule's http list.");
        }
    }

    /** Null while more is to come. It hashes each piece as it arrives, so that the event loop is never held up for long. */
    private @Nullable String hashBody(FilterContext context) throws RequestFailure {
        ByteBuf held = context.heldBody();
        if (Math.max(context.request().length(), held.readableBytes()) > MAX_HASHED) {
            throw RequestFailure.ofRefusal(
                    413,
                    "The request cannot be signed again: its body is over " + (MAX_HASHED >> 20)
                            + " MiB, and it has no x-amz-content-sha256 header. Send that header, or a smaller body.");
        }
        if (body == null) {
            body = AwsSignature.sha256();
        }
        body.update(held.nioBuffer(held.readerIndex() + hashed, held.readableBytes() - hashed));
        hashed = held.readableBytes();
        return context.request().length() == 0 || context.isBodyComplete()
                ? HexFormat.of().formatHex(body.digest())
                : null;
    }
}
