package dev.postern.cli.policy;

import dev.postern.cli.options.UsageException;
import dev.postern.policy.Breach;
import dev.postern.policy.Breaches;
import dev.postern.policy.Decider;
import dev.postern.policy.LabelSelector;
import dev.postern.policy.Origin;
import dev.postern.policy.Policy;
import dev.postern.policy.PolicyStack;
import dev.postern.policy.Reason;
import dev.postern.policy.Rule;
import dev.postern.policy.Surroundings;
import dev.postern.policy.Verdict;
import dev.postern.policy.parse.ClusterPolicy;
import dev.postern.policy.parse.Expectation;
import dev.postern.policy.parse.InvalidPolicyException;
import dev.postern.policy.parse.Manifest;
import dev.postern.policy.parse.Parsed;
import dev.postern.policy.parse.PolicyParser;
import dev.postern.policy.parse.Problem;
import dev.postern.proxy.firewall.Firewall;
import dev.postern.proxy.firewall.FirewallException;
import java.io.PrintWriter;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

@Command(
        name = "check",
        description = "Validates policies, warns of risky rules, and runs their expect lists.",
        exitCodeListHeading = "%nExit codes:%n",
        exitCodeList = {
            "0:All is well",
            "1:An expectation fails, or --strict met a warning",
            "2:A file is invalid, or breaks the guardrail's ceiling"
        },
        footerHeading = "%nExamples:%n",
        footer = {
            "  postern check policy.yaml",
            "  postern check --strict --guardrail guardrail.yaml policies/*.yaml",
            "  kubectl get egresspolicy default -o yaml | postern check -",
            "  helm template my-chart | postern check -",
        })
public final class CheckCommand implements Callable<Integer> {
    @Spec
    private CommandSpec spec;

    @Parameters(
            arity = "1..*",
            paramLabel = "FILE",
            description = "A policy, or any number of manifests; - is standard input.")
    private List<String> files;

    @Option(names = "--guardrail", paramLabel = "FILE", description = "Check the policies under this guardrail.")
    private @Nullable String guardrailFile;

    @Option(
            names = "--strict",
            description = "Fail on warnings too, except those about autopath or a guardrail's names.")
    private boolean strict;

    @Option(names = "--json", description = "Print the results as JSON.")
    private boolean json;

    private record Result(
            String file,
            @Nullable String object,
            int rules,
            int expectations,
            List<Problem> errors,
            List<Problem> warnings,
            List<Problem> failures) {
        static Result invalid(String file, List<Problem> errors) {
            return new Result(file, null, 0, 0, errors, List.of(), List.of());
        }

        Result about(String label) {
            return new Result(file, label, rules, expectations, errors, warnings, failures);
        }
    }

    @Override
    public Integer call() {
        List<Result> results = new ArrayList<>();
        Policy guardrail = Policy.EMPTY;
        try {
            guardrail = Inputs.guardrail(guardrailFile);
        } catch (InvalidPolicyException e) {
            results.add(Result.invalid(Inputs.label(String.valueOf(guardrailFile)), e.problems()));
        }
        for (String file : files) {
            results.addAll(check(file, guardrail));
        }
        int exit = results.stream().mapToInt(this::exitCode).max().orElseThrow();
        if (json) {
            StreamingJson.print(
                    new StreamingJson.Fields()
                            .with("ok", exit == 0)
                            .with("files", results.stream().map(this::toJson).toList()),
                    spec.commandLine().getOut());
        } else {
            results.forEach(this::print);
        }
        return exit;
    }

    private static List<Result> check(String path, Policy guardrail) {
        String file = Inputs.label(path);
        try {
            byte[] content = Inputs.content(path);
            List<Manifest> manifests = Manifest.allIn(file, content);
            return manifests.isEmpty()
                    ? List.of(judge(file, PolicyParser.parse(file, content), guardrail))
                    : checkAll(file, manifests, guardrail);
        } catch (InvalidPolicyException e) {
            return List.of(Result.invalid(file, e.problems()));
        } catch (UsageException unreadable) {
            String cause = String.valueOf(unreadable.getMessage());
            return List.of(
                    Result.invalid(file, List.of(new Problem(Origin.of(path, 0), "", cause, "Name a policy file."))));
        }
    }

    /** The cluster policies go first, since one that selects every pod holds for the file's other objects. */
    private static List<Result> checkAll(String file, List<Manifest> manifests, Policy given) {
        List<Result> results = new ArrayList<>();
        Policy guardrail = given;
        for (Manifest manifest : manifests.stream()
                .sorted(Comparator.comparing(each -> !each.isClusterPolicy()))
                .toList()) {
            Result result;
            try {
                if (manifest.isClusterPolicy()) {
                    ClusterPolicy layer = manifest.parseClusterPolicy();
                    Policy rules = layer.parsed().policy();
                    boolean forAll = layer.namespaces().equals(LabelSelector.ALL)
                            && layer.pods().equals(LabelSelector.ALL);
                    guardrail = forAll ? guardrail.plus(rules) : guardrail;
                    int count =
                            (int) PolicyStack.of(Policy.EMPTY, rules).rules().count();
                    result = new Result(
                            file, null, count, 0, List.of(), layer.parsed().warnings(), List.of());
                } else {
                    result = judge(file, manifest.parse(), guardrail);
                }
            } catch (InvalidPolicyException e) {
                result = Result.invalid(file, e.problems());
            }
            results.add(result.about(manifest.label()));
        }
        return results;
    }

    private static Result judge(String file, Parsed parsed, Policy guardrail) {
        Policy policy = parsed.policy();
        Instant now = Instant.now();
        Decider decider = new Decider(PolicyStack.of(policy, guardrail).at(now), Surroundings.USUAL);
        List<Breach> breaches = Breaches.of(decider.stack(), Surroundings.USUAL);
        if (!breaches.isEmpty()) {
            return Result.invalid(
                    file,
                    breaches.stream().map(breach -> Problem.of(breach, file)).toList());
        }
        try {
            Firewall.checkSize(decider);
        } catch (FirewallException e) {
            return Result.invalid(
                    file, List.of(new Problem(Origin.of(file, 0), "", "The sidecar cannot apply it:", e.problem())));
        }
        List<Problem> warnings = new ArrayList<>(parsed.warnings());
        warnings.addAll(Risks.of(decider, file));
        warnings.addAll(TermsRisks.of(policy, file, now));
        warnings.sort(Comparator.comparingInt(warning -> warning.origin().line()));
        List<Problem> failures = new ArrayList<>();
        for (Expectation expectation : parsed.expectations()) {
            Verdict verdict = expectation.question().askOf(decider);
            if (!expectation.isMetBy(verdict)) {
                failures.add(failure(expectation, verdict));
            }
        }
        // A first-match entry compiles to two rules, and counts as the one that was written.
        int rules = (int) Stream.concat(policy.allow().stream(), policy.deny().stream())
                .map(rule -> List.of(rule.origin(), rule.target()))
                .distinct()
                .count();
        return new Result(file, null, rules, parsed.expectations().size(), List.of(), warnings, failures);
    }

    private static Problem failure(Expectation expectation, Verdict verdict) {
        Reason reason = verdict.denial();
        Rule rule = verdict.decidingRule();
        String question = expectation.question().toString();
        if (reason != null) {
            return new Problem(expectation.origin(), question, "Expected allow, but it is denied.", reason.message());
        }
        return new Problem(
                expectation.origin(),
                question,
                "Expected deny, but " + (rule == null ? "the default" : rule.label() + " at " + rule.origin())
                        + " allows it.",
                "Narrow that, or add a deny rule.");
    }

    private int exitCode(Result result) {
        if (!result.errors().isEmpty()) {
            return 2;
        }
        boolean warned = !result.warnings().stream().allMatch(Risks::isAdvice);
        return !result.failures().isEmpty() || (strict && warned) ? 1 : 0;
    }

    private void print(Result result) {
        Colours colours = Colours.forStderr();
        print(result.errors(), colours.red("error"));
        print(result.warnings(), colours.yellow("warning"));
        print(result.failures(), colours.red("failed"));
        colours = Colours.forStdout();
        String summary;
        if (result.errors().isEmpty()) {
            summary = (exitCode(result) == 0 ? colours.green("ok") : colours.red("failed")) + ", "
                    + Words.count(result.rules(), "rule");
            if (result.expectations() > 0) {
                summary += ", " + (result.expectations() - result.failures().size()) + " of "
                        + Words.count(result.expectations(), "expectation") + " met";
            }
            if (!result.warnings().isEmpty()) {
                summary += ", " + Words.count(result.warnings().size(), "warning");
            }
        } else {
            summary =
                    colours.red("invalid") + ", " + Words.count(result.errors().size(), "error");
        }
        spec.commandLine()
                .getOut()
                .println(result.file() + ": " + (result.object() == null ? "" : result.object() + ": ") + summary);
    }

    private void print(List<Problem> problems, String severity) {
        PrintWriter err = spec.commandLine().getErr();
        for (Problem problem : problems) {
            String text = problem.text().isEmpty() ? "" : "\"" + problem.text() + "\": ";
            err.println(problem.origin() + ": " + severity + ": " + text + problem.message());
            err.println("    " + problem.fix());
        }
    }

    private StreamingJson.Fields toJson(Result result) {
        return new StreamingJson.Fields()
                .with("file", result.file())
                .with("object", result.object())
                .with("valid", result.errors().isEmpty())
                .with("rules", result.rules())
                .with("expectations", result.expectations())
                .with("errors", toJson(result.errors()))
                .with("warnings", toJson(result.warnings()))
                .with("failures", toJson(result.failures()));
    }

    private static List<StreamingJson.Fields> toJson(List<Problem> problems) {
        return problems.stream()
                .map(problem -> new StreamingJson.Fields()
                        .with(
                                "line",
                                problem.origin().line() > 0 ? problem.origin().line() : null)
                        .with("text", problem.text())
                        .with("message", problem.message())
                        .with("fix", problem.fix()))
                .toList();
    }
}
