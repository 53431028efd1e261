package dev.postern.cli.policy;

import com.fasterxml.jackson.dataformat.yaml.YAMLMapper;
import dev.postern.cli.options.UsageException;
import dev.postern.policy.Decider;
import dev.postern.policy.Flow;
import dev.postern.policy.HostPattern;
import dev.postern.policy.Operation;
import dev.postern.policy.Policy;
import dev.postern.policy.Protocol;
import dev.postern.policy.Reason;
import dev.postern.policy.Rule;
import dev.postern.policy.Surroundings;
import dev.postern.policy.Terms;
import dev.postern.policy.Verdict;
import dev.postern.policy.explain.SmallestRule;
import dev.postern.policy.parse.InvalidPolicyException;
import dev.postern.policy.parse.PolicyEditor;
import dev.postern.policy.parse.PolicyParser;
import dev.postern.policy.parse.Printable;
import dev.postern.policy.parse.Question;
import dev.postern.proxy.state.AtomicFiles;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;

/** Adds to a policy file what a log saw and the policy does not allow. */
final class PolicyMerge {
    private final String file;
    private final byte[] content;
    private final Decider decider;
    private final List<String> leftOut = new ArrayList<>();

    PolicyMerge(String file) throws InvalidPolicyException {
        if (file.equals("-")) {
            throw new UsageException("--merge changes a file, so it cannot take standard input.");
        }
        this.file = file;
        this.content = Inputs.content(file);
        this.decider = new Decider(PolicyParser.parse(file, content).policy(), Policy.EMPTY, Surroundings.USUAL);
    }

    /** Why something that the policy does not allow got no rule. */
    List<String> leftOut() {
        return leftOut;
    }

    /** Whether it needs a rule. It keeps of the sighting only the requests that do. */
    boolean lacks(Sighting sighting) {
        Flow flow = sighting.flow;
        if (flow.protocol() == Protocol.OTHER && flow.host() != null) {
            return decider.lookup(flow.host()).denial() instanceof Reason.NoRule;
        }
        Verdict verdict = decider.connect(flow);
        Rule rule = verdict.decidingRule();
        if (rule != null && rule.inspected()) {
            sighting.inspected = true;
            sighting.requests.removeIf(request -> allows(flow, request) || isOperation(sighting, request));
            sighting.operations.forEach((path, seen) -> seen.removeIf(operation -> allows(flow, path, operation)));
        }
        Reason denial = verdict.denial();
        if (denial != null && !(denial instanceof Reason.PrivateAddress)) {
            return !denial.code().equals("deny-rule") || leave(sighting, denial.message());
        }
        if (rule == null) {
            return false;
        }
        boolean needsPrivate = sighting.isPrivate && !rule.mayBePrivate() && rule.target() instanceof HostPattern;
        boolean needsMore = rule.inspected()
                ? !sighting.requests.isEmpty()
                        || !sighting.operations.values().stream().allMatch(Set::isEmpty)
                : sighting.raw && !rule.raw() && rule.target() instanceof HostPattern;
        if (!needsPrivate && !needsMore) {
            return false;
        }
        // A rule of its own would take the host from a wider one, with that rule's credential and limits.
        if (!rule.target().toString().equals(flow.host()) || !rule.terms().equals(Terms.NONE) || needsPrivate) {
            return leave(
                    sighting,
                    "It needs " + (needsPrivate ? "private: true in" : "more than") + " the rule " + rule.label()
                            + " at " + rule.origin() + ". Change that rule by hand.");
        }
        sighting.isPrivate = rule.mayBePrivate();
        return true;
    }

    private boolean allows(Flow flow, String request) {
        String[] parts = request.split(" ", 3);
        return decider.request(flow, parts[0], parts[1]) instanceof Verdict.Allow;
    }

    private boolean allows(Flow flow, String path, Operation operation) {
        String asked = operation.kind().label().startsWith("git-") ? SmallestRule.repositoryOf(path) : path;
        return new Question(flow, "POST", asked, false, operation).askOf(decider) instanceof Verdict.Allow;
    }

    /** An http entry for such a request would allow every other operation there. */
    private static boolean isOperation(Sighting sighting, String request) {
        String place = SmallestRule.repositoryOf(request.split(" ", 3)[1]).replaceFirst("/$", "");
        return sighting.operations.keySet().stream()
                .anyMatch(path ->
                        SmallestRule.repositoryOf(path).replaceFirst("/$", "").equals(place));
    }

    private boolean leave(Sighting sighting, String why) {
        leftOut.add(Printable.of("Not added: " + sighting.flow.destination() + ". " + why));
        return false;
    }

    /** Takes the entries of a learned policy's allow list, and returns their lines. */
    List<String> add(List<String> learned) throws InvalidPolicyException, IOException {
        List<String> lines = learned.stream()
                .filter(line -> line.startsWith("  "))
                .map(line -> line.substring(2))
                .toList();
        List<PolicyEditor.Entry> entries = new ArrayList<>();
        YAMLMapper yaml = new YAMLMapper();
        for (int start = 0, end = 1; start < lines.size(); end++) {
            if (end == lines.size() || lines.get(end).startsWith("- ")) {
                List<String> block = lines.subList(start, end);
                entries.add(new PolicyEditor.Entry(
                        block, yaml.readTree(String.join("\n", block)).get(0).toString()));
                start = end;
            }
        }
        if (!entries.isEmpty()) {
            // Through any link, and by a rename, since a sidecar may be following the file.
            Path path = Path.of(file).toRealPath();
            AtomicFiles.write(
                    path, PolicyEditor.addAllows(file, content, entries), Files.getPosixFilePermissions(path));
        }
        return lines;
    }
}
