package dev.postern.cli.policy;

import dev.postern.cli.options.UsageException;
import dev.postern.policy.parse.InvalidPolicyException;
import dev.postern.policy.parse.Printable;
import dev.postern.proxy.log.Diagnostics;
import java.io.IOException;
import java.io.PrintWriter;
import java.util.List;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

@Command(
        name = "learn",
        description = {
            "Prints the smallest policy that allows what decision logs saw.",
            "It allows the hosts and ports that were reached, also in audit mode. What was denied or only looked up,"
                    + " and presets and wildcards that would fit, go into comments."
        },
        footerHeading = "%nExamples:%n",
        footer = {
            "  postern run --audit --log seen.jsonl -- npm install",
            "  postern learn seen.jsonl > policy.yaml",
            "  kubectl logs POD -c postern | postern learn - -o manifest > policy.yaml",
            "  postern learn seen.jsonl --merge policy.yaml",
        })
public final class LearnCommand implements Runnable {
    @Spec
    private CommandSpec spec;

    @Parameters(arity = "1..*", paramLabel = "LOG", description = "A decision log; - is standard input.")
    private List<String> files;

    @Option(names = "--include-denied", description = "Also allow what was denied for want of a rule.")
    private boolean includeDenied;

    @Option(
            names = "--merge",
            paramLabel = "FILE",
            description =
                    "Add to this policy or EgressPolicy what it lacks, keep its comments, and print what was added.")
    private @Nullable String mergeInto;

    @Option(
            names = {"-o", "--output"},
            paramLabel = "FORM",
            description = "policy, the default, or manifest for an EgressPolicy.")
    private @Nullable String form;

    @Option(names = "--name", paramLabel = "NAME", description = "The EgressPolicy's name, in place of default.")
    private @Nullable String name;

    @Override
    public void run() {
        boolean manifest = "manifest".equals(form);
        if (form != null && (mergeInto != null || !(manifest || form.equals("policy")))) {
            throw new UsageException("-o takes policy or manifest, and does not go with --merge.");
        }
        if (name != null && (!manifest || !name.matches("[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?"))) {
            throw new UsageException("--name goes with -o manifest, and takes up to 63 of a-z, 0-9, - and dots.");
        }
        Sightings sightings = new Sightings(includeDenied);
        List<String> caveats = sightings.withCaveats(LogReader.read(files, sightings::add));
        PrintWriter out = spec.commandLine().getOut();
        if (mergeInto != null) {
            merge(mergeInto, sightings, caveats);
        } else {
            List<String> policy = new LearnedPolicy(sightings, _ -> true).write(caveats);
            if (manifest) {
                out.println("apiVersion: postern.dev/v1alpha1\nkind: EgressPolicy\nmetadata:\n  name: "
                        + (name == null ? "default" : '"' + name + '"') + "\nspec:");
            }
            policy.forEach(line -> out.println(manifest && !line.isEmpty() ? "  " + line : line));
        }
        caveats.forEach(caveat -> spec.commandLine().getErr().println("postern: " + caveat));
    }

    private void merge(String file, Sightings sightings, List<String> notes) {
        try {
            PolicyMerge merge = new PolicyMerge(file);
            LearnedPolicy learned = new LearnedPolicy(sightings, merge::lacks);
            List<String> added = merge.add(learned.write(List.of()));
            added.forEach(spec.commandLine().getOut()::println);
            notes.addAll(merge.leftOut());
            learned.unwritable().forEach(what -> notes.add("No rule can allow exactly this: " + Printable.of(what)));
            if (!sightings.denied().isEmpty()) {
                notes.add("What was denied is not added. --include-denied adds what only lacks a rule.");
            }
            notes.add(
                    added.isEmpty()
                            ? file + " is unchanged."
                            : "Added these to " + file + ". They allow what the workload did, good or bad: read them.");
        } catch (InvalidPolicyException invalid) {
            throw new UsageException(file + " is unchanged.\n" + invalid.getMessage());
        } catch (IOException failure) {
            throw new UsageException("Cannot write " + file + ": " + Diagnostics.describe(failure));
        }
    }
}
