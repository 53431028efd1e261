package dev.postern.proxy.intercept.credential;

import dev.postern.proxy.intercept.filter.FilterContext;
import dev.postern.proxy.intercept.filter.RequestFailure;
import dev.postern.proxy.intercept.filter.RequestReading;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/**
 * A source of secrets, such as the policy or the vault. {@link CredentialFilter} decides which requests may carry one,
 * adds it, has it redacted and logs it, so a provider only selects and fetches. It is called on the event loop.
 *
 * @param <S> says which secrets a request gets. A request that is not yet sent ends if a new policy selects an unequal one
 */
public interface CredentialProvider<S> {
    /** Null if there is none for the request, read in this way. It is asked often, and must have no effect. */
    @Nullable
    S select(FilterContext context, RequestReading reading) throws RequestFailure;

    /** It must not block, and must complete in a bounded time. A {@link RequestFailure} is shown to the workload. */
    CompletableFuture<SecretEdits> fetch(S selection, FilterContext context) throws RequestFailure;

    /** Whether its secrets are kept out of plain HTTP. */
    default boolean needsTls() {
        return true;
    }

    /** For a request that may carry no secret: whether one was meant for it, so that the log should say so. */
    default boolean wasMeantFor(FilterContext context) throws RequestFailure {
        return select(context, context.permit().readings().getFirst()) != null;
    }
}
