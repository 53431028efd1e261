package dev.postern.proxy.intercept.filter;

import java.util.concurrent.CompletionStage;

/** What a filter does with a request's head. After either kind of wait, the same filter is asked again. */
public sealed interface FilterStep {
    FilterStep FORWARD = new Forward(true);
    /** Forwards the head, and leaves the chain: the filter has no part in the rest of this request. */
    FilterStep LEAVE = new Forward(false);

    FilterStep MORE_BODY = new MoreBody();

    record Forward(boolean stays) implements FilterStep {}

    /** Waits until {@link FilterContext#heldBody} has grown or is complete. */
    record MoreBody() implements FilterStep {}

    /** Waits until the stage completes, well or badly, on any thread. Meanwhile the body is not read. */
    record WaitFor(CompletionStage<?> stage) implements FilterStep {}
}
