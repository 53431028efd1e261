package dev.postern.probe.plan;

import java.util.List;

/**
 * All that the probe will try.
 *
 * @param rules how many rules the layers have, of which {@code subjects} may hold only a sample
 */
public record Plan(List<Subject> subjects, int rules, Promise promise) {
    public record Planned(Trial trial, boolean mustWork) {}

    /** Something that cannot be tried, and why. */
    public record Gap(String what, String why) {}

    /**
     * A rule, a line of {@code expect}, or the pod as a whole.
     *
     * @param mustShowWorking it is not proven unless something that it allows was seen to work
     */
    public record Subject(
            String label, boolean isRule, boolean mustShowWorking, List<Planned> trials, List<Gap> gaps) {}

    /** The canaries and targets that the user gave on the command line. */
    public record Named(
            List<Endpoint> canaries, List<String> deniedNames, List<Endpoint> resolvers, List<String> allowedHosts) {}

    public record Endpoint(String host, int port) {}
}
