package dev.postern.probe;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.postern.policy.Policy;
import dev.postern.policy.parse.InvalidPolicyException;
import dev.postern.policy.parse.Parsed;
import dev.postern.policy.parse.PolicyParser;
import dev.postern.policy.parse.Printable;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ThreadLocalRandom;
import java.util.zip.GZIPInputStream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Spec;

/** The options of {@code probe --policy}, and the files that they name. */
final class PolicyOptions {
    /** A running pod can get no new file, so {@code postern verify} gives each one inline, gzipped and in base64. */
    static final String INLINE = "data:";

    private static final int DEFAULT_SAMPLE = 100;
    private static final int MAX_SAMPLE = 500;

    @Spec(Spec.Target.MIXEE)
    private CommandSpec spec;

    @Option(
            names = "--policy",
            paramLabel = "FILE",
            description = "Also try each rule of this policy, and its nearest misses.")
    private @Nullable String policyFile;

    @Option(names = "--guardrail", paramLabel = "FILE", description = "The guardrail that holds over that policy.")
    private @Nullable String guardrailFile;

    @Option(
            names = "--control-report",
            paramLabel = "FILE",
            description = "With --control, write here what can be reached (- is stdout). Without, read it.")
    private @Nullable String reportFile;

    @Option(names = "--sample", paramLabel = "N", description = "Try at most N rules, up to 500. Default: 100.")
    private @Nullable Integer sample;

    @Option(
            names = "--seed",
            paramLabel = "N",
            description = "Chooses the sample. Default: the control's, or a random one.")
    private @Nullable Long seed;

    @Option(names = "--workload-holds", hidden = true)
    private List<String> holdings = new ArrayList<>();

    /** Null without {@code --policy}. */
    @Nullable
    PolicyProbe load(boolean asControl) {
        if (policyFile == null) {
            if (guardrailFile != null || reportFile != null || sample != null || seed != null) {
                throw usage("--guardrail, --control-report, --sample and --seed need --policy FILE.");
            }
            return null;
        }
        if (sample != null && (sample < 1 || sample > MAX_SAMPLE)) {
            throw usage("--sample is from 1 to " + MAX_SAMPLE + ". To try more rules, run again with another --seed.");
        }
        if (asControl && reportFile == null) {
            throw usage("--control with --policy needs --control-report FILE, which the probe then reads.");
        }
        try {
            Parsed policy = PolicyParser.parse(nameOf(policyFile, "policy"), read(policyFile));
            Policy guardrail = guardrailFile == null
                    ? Policy.EMPTY
                    : PolicyParser.parseGuardrail(nameOf(guardrailFile, "guardrail"), read(guardrailFile))
                            .policy();
            ControlReport control = asControl || reportFile == null
                    ? null
                    : readReport(reportFile, PolicyProbe.revisions(policy, guardrail));
            int rules = Objects.requireNonNullElse(sample, control == null ? DEFAULT_SAMPLE : control.sample());
            long otherSeed = control == null ? ThreadLocalRandom.current().nextInt(1_000_000) : control.seed();
            return new PolicyProbe(
                    policy, guardrail, rules, seed == null ? otherSeed : seed, control, Set.copyOf(holdings));
        } catch (InvalidPolicyException invalid) {
            throw usage(String.valueOf(invalid.getMessage()));
        }
    }

    private ControlReport readReport(String file, String revisions) {
        ControlReport report;
        try {
            report = ControlReport.parse(new String(read(file), UTF_8));
        } catch (IllegalArgumentException e) {
            throw usage(nameOf(file, "The report")
                    + " is not a whole report of `postern probe --control --policy`. Run the control again.");
        }
        if (!report.layers().equals(revisions)) {
            throw usage("The control ran with another policy or guardrail. Run it again with these.");
        }
        return report;
    }

    void write(ControlReport report) {
        if ("-".equals(reportFile)) {
            spec.commandLine().getOut().print(report.text());
            return;
        }
        try {
            Files.writeString(Path.of(String.valueOf(reportFile)), report.text());
        } catch (IOException e) {
            throw usage("Cannot write " + Printable.of(String.valueOf(reportFile))
                    + ". Choose a file in a folder that you may write to.");
        }
    }

    private byte[] read(String file) {
        try {
            if (!file.startsWith(INLINE)) {
                return Files.readAllBytes(Path.of(file));
            }
            byte[] packed = Base64.getDecoder().decode(file.substring(INLINE.length()));
            return new GZIPInputStream(new ByteArrayInputStream(packed)).readAllBytes();
        } catch (IOException | IllegalArgumentException e) {
            String cause = e instanceof NoSuchFileException ? "there is no such file" : Printable.of(e.toString());
            throw usage("Cannot read " + nameOf(file, "an inline file") + ": " + cause + ".");
        }
    }

    private static String nameOf(String file, String ifInline) {
        return file.startsWith(INLINE) ? ifInline : Printable.of(file);
    }

    private ParameterException usage(String message) {
        return new ParameterException(spec.commandLine(), message);
    }
}
