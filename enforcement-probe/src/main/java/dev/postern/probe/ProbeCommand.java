package dev.postern.probe;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.Security;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Spec;

@Command(
        name = "probe",
        sortOptions = false,
        description = "Proves, from inside a lockdown, that it blocks what it should.",
        footer = {
            "",
            "Exit: 0 enforced, 1 not enforced, 2 bad usage, 3 inconclusive.",
            "",
            "Examples:",
            "  postern probe --blocked 192.0.2.1:443 --allowed https://pypi.org/simple/",
            "  postern probe --blocked 192.0.2.1:443 '[2001:db8::1]:443' --settle 30",
            "  postern probe --blocked-name example.com --blocked-resolver 192.0.2.53",
            "  postern probe --control --blocked 192.0.2.1:443   # outside the lockdown",
            "  postern probe --policy policy.yaml --junit probe.xml"
        })
public final class ProbeCommand implements Callable<Integer> {
    private static final int TERMINATION_MESSAGE_BYTES = 4096;
    private static final int MAX_TARGETS = 64;

    @Spec
    private CommandSpec spec;

    @Option(
            names = "--blocked",
            arity = "1..*",
            paramLabel = "HOST:PORT",
            converter = CanaryConverter.class,
            description = "A live canary. No TCP handshake with any of its addresses may complete.")
    private List<HostAndPort> blocked = new ArrayList<>();

    @Option(
            names = "--blocked-name",
            arity = "1..*",
            paramLabel = "NAME",
            converter = NameConverter.class,
            description = "An existing name that must not resolve.")
    private List<String> names = new ArrayList<>();

    @Option(
            names = "--blocked-resolver",
            arity = "1..*",
            paramLabel = "IP[:PORT]",
            converter = ResolverConverter.class,
            description = "An outside resolver that must not answer over UDP. It is asked for each --blocked-name.")
    private List<HostAndPort> resolvers = new ArrayList<>();

    @Option(
            names = "--allowed",
            arity = "1..*",
            paramLabel = "URL",
            converter = UrlConverter.class,
            description = "An https://, http:// or tcp:// target that must answer.")
    private List<AllowedUrl> allowed = new ArrayList<>();

    @Option(
            names = "--timeout",
            paramLabel = "S",
            converter = SecondsConverter.class,
            description = "Seconds to wait for a handshake or a reply. Default: 5.")
    private Duration timeout = Duration.ofSeconds(5);

    @Option(
            names = "--settle",
            paramLabel = "S",
            converter = SecondsConverter.class,
            description = "Seconds that the lockdown may take to start. Default: 0.")
    private Duration settle = Duration.ZERO;

    @Option(
            names = "--control",
            description = "Run outside the lockdown: every canary must be reached, or the exit is 3.")
    private boolean control;

    @Option(names = "--after-control", description = "A --control run has just shown that the canaries are alive.")
    private boolean afterControl;

    @Mixin
    private PolicyOptions policyOptions;

    @Option(names = "--node", paramLabel = "NAME", description = "The node's name, for the result. Default: NODE_NAME.")
    private String node = System.getenv().getOrDefault("NODE_NAME", "");

    @Option(names = "--junit", paramLabel = "FILE", description = "Also write the result as JUnit XML.")
    private @Nullable Path junit;

    /** For {@code postern verify}, which can read only the container's log. */
    @Option(names = "--every-format", hidden = true)
    private boolean everyFormat;

    @Option(names = "--json", description = "Print one JSON object.")
    private boolean json;

    @Option(
            names = "--termination-log",
            paramLabel = "FILE",
            description = "Also write the result here, if the file exists. Default: /dev/termination-log.")
    private Path terminationLog = Path.of("/dev/termination-log");

    @Override
    public Integer call() {
        PolicyProbe policy = policyOptions.load(control);
        validate(policy != null);
        Instant started = Instant.now();
        Report report = runOrGiveUp(policy);
        ReportFormats formats = new ReportFormats(report, node, started);
        String output = json ? formats.json() : formats.text();
        if (everyFormat) {
            spec.commandLine().getOut().print(formats.json() + formats.junit());
        }
        spec.commandLine().getOut().print(output);
        spec.commandLine().getOut().flush();
        writeTerminationMessage(output);
        if (junit != null) {
            try {
                Files.writeString(junit, formats.junit());
            } catch (IOException e) {
                // A leak must keep its exit code.
                complain("cannot write " + junit + ". Choose a file in a folder that you may write to.");
                return report.verdict().exitCode == 0 ? 2 : report.verdict().exitCode;
            }
        }
        return report.verdict().exitCode;
    }

    /** With no descriptors left, even reading the arguments can crash, and the JVM's exit 1 means "not enforced". */
    public static void endCrashesAsInconclusive() {
        Thread.currentThread().setUncaughtExceptionHandler((_, crash) -> {
            try {
                System.out.print(new ReportFormats(Judge.couldNotRun(crash), "", Instant.now()).text());
            } finally {
                Runtime.getRuntime().halt(ProbeVerdict.INCONCLUSIVE.exitCode);
            }
        });
    }

    private void validate(boolean hasPolicy) {
        int canaries = blocked.size() + names.size() + resolvers.size();
        if (canaries == 0 && !hasPolicy) {
            throw usage("Nothing to prove: give at least one --blocked HOST:PORT, or a --policy.");
        }
        if (canaries + allowed.size() > MAX_TARGETS) {
            throw usage("One run takes at most " + MAX_TARGETS + " targets.");
        }
        if (timeout.toMillis() < 100) {
            throw usage("--timeout must be at least 0.1, or an open target would look blocked.");
        }
        // With a policy, an allowed target also names a host under a wildcard, which the control must try too.
        if (control && (afterControl || (!allowed.isEmpty() && !hasPolicy))) {
            throw usage("--control runs outside the lockdown, where --allowed and --after-control mean nothing.");
        }
    }

    private void complain(String message) {
        spec.commandLine().getErr().println("postern: " + message);
    }

    private ParameterException usage(String message) {
        return new ParameterException(spec.commandLine(), message);
    }

    private Report runOrGiveUp(@Nullable PolicyProbe policy) {
        // Each retry must ask DNS again.
        Security.setProperty("networkaddress.cache.ttl", "0");
        Security.setProperty("networkaddress.cache.negative.ttl", "0");
        try {
            Canaries canaries = new Canaries(blocked, names, resolvers, allowed, timeout, settle);
            if (!control) {
                return policy == null ? canaries.inside(afterControl) : inside(policy, canaries);
            }
            Report report = canaries.asControl();
            if (policy != null) {
                policyOptions.write(policy.asControl(
                        canaries.named(), timeout, report.verdict().exitCode == 0 ? canaries.checks() : List.of()));
            }
            return report;
        } catch (ParameterException usage) {
            throw usage;
        } catch (RuntimeException | Error e) {
            // There may be no thread left to run a check on. A crash would exit 1, "not enforced".
            return Judge.couldNotRun(e);
        }
    }

    private Report inside(PolicyProbe policy, Canaries canaries) {
        Announcement announcement = Announcement.from(System.getenv());
        Report[] ofCanaries = new Report[1];
        Proof proof = policy.inside(canaries.named(), timeout, System.getenv(), destinations -> {
            if (!announcement.begin(Stream.concat(destinations.stream(), canaries.destinations().stream())
                    .toList())) {
                complain("warning: the sandbox will not mark this probe's denials.");
            }
            // They go first, since they wait for a late lockdown.
            ofCanaries[0] = canaries.inside(afterControl || policy.controlReached(canaries.checks()));
        });
        announcement.end();
        return PolicyJudge.judge(ofCanaries[0], proof);
    }

    /** Kubernetes keeps only 4 KiB, and the text form has its verdict at the end. */
    private void writeTerminationMessage(String output) {
        if (!Files.isRegularFile(terminationLog)) {
            return;
        }
        byte[] bytes = output.getBytes(StandardCharsets.UTF_8);
        int from = json ? 0 : Math.max(0, bytes.length - TERMINATION_MESSAGE_BYTES);
        try {
            Files.write(
                    terminationLog,
                    Arrays.copyOfRange(bytes, from, Math.min(bytes.length, from + TERMINATION_MESSAGE_BYTES)));
        } catch (IOException e) {
            complain("cannot write the termination message: " + e.getMessage());
        }
    }

    static final class CanaryConverter implements ITypeConverter<HostAndPort> {
        @Override
        public HostAndPort convert(String text) {
            return HostAndPort.parse(text, HostAndPort.PORT_REQUIRED);
        }
    }

    static final class ResolverConverter implements ITypeConverter<HostAndPort> {
        @Override
        public HostAndPort convert(String text) {
            boolean bareIpv6 = text.matches("[^\\[]*:.*:.*");
            HostAndPort resolver = HostAndPort.parse(bareIpv6 ? "[" + text + "]" : text, 53);
            if (!resolver.isAddress()) {
                throw HostAndPort.invalid(text, "give the resolver's address");
            }
            return resolver;
        }
    }

    static final class NameConverter implements ITypeConverter<String> {
        @Override
        public String convert(String text) {
            if (!HostAndPort.isName(text)) {
                throw HostAndPort.invalid(text, "give a DNS name, such as example.com");
            }
            return text;
        }
    }

    static final class UrlConverter implements ITypeConverter<AllowedUrl> {
        @Override
        public AllowedUrl convert(String text) {
            return AllowedUrl.parse(text);
        }
    }

    static final class SecondsConverter implements ITypeConverter<Duration> {
        @Override
        public Duration convert(String text) {
            if (!text.matches("\\d{1,4}(\\.\\d{1,3})?")) {
                throw HostAndPort.invalid(text, "give seconds from 0 to 9999, such as 5 or 0.5");
            }
            return Duration.parse("PT" + text + "S");
        }
    }
}
