package dev.postern.cli.policy;

import dev.postern.cli.options.UsageException;
import dev.postern.policy.Address;
import dev.postern.policy.Decider;
import dev.postern.policy.Flow;
import dev.postern.policy.PolicyStack;
import dev.postern.policy.Surroundings;
import dev.postern.policy.explain.Explainer;
import dev.postern.policy.parse.InvalidPolicyException;
import dev.postern.policy.parse.Printable;
import dev.postern.policy.parse.Question;
import dev.postern.proxy.dns.ResolvConf;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

@Command(
        name = "explain",
        description = {
            "Says whether a destination is allowed, and by which rule.",
            "It looks nothing up and dials nothing. Without --policy it asks the sidecar that it runs beside, or else"
                    + " reads POSTERN_POLICY and POSTERN_GUARDRAIL."
        },
        exitCodeListHeading = "%nExit codes:%n",
        exitCodeList = {"0:Allowed, or let through by audit mode", "1:Denied", "2:The target or a file is invalid"},
        footerHeading = "%nExamples:%n",
        footer = {
            "  postern explain --policy policy.yaml github.com:22",
            "  postern explain --policy policy.yaml DELETE https://api.github.com/repos/a/b",
            "  postern explain --policy policy.yaml git-push https://github.com/a/b main",
            "  postern explain --policy policy.yaml --address 10.0.0.7 db.corp.example:5432",
            "  kubectl exec POD -c postern -- postern explain pypi.org",
        })
public final class ExplainCommand implements Callable<Integer> {
    private final Map<String, String> environment;
    private final LiveSidecar sidecar;
    private final Path resolvConf;

    @Spec
    private CommandSpec spec;

    @Parameters(
            arity = "1..3",
            paramLabel = "TARGET",
            hideParamSyntax = true,
            description =
                    "HOST[:PORT][/udp], where the port is 443 unless given; [METHOD] URL; or an operation, such as git-push URL REF, mcp-tool URL TOOL or graphql-mutation URL FIELD.")
    private List<String> target;

    @Option(names = "--policy", paramLabel = "FILE", description = "The policy; - is standard input.")
    private @Nullable String policyFile;

    @Option(names = "--guardrail", paramLabel = "FILE", description = "The platform's guardrail.")
    private @Nullable String guardrailFile;

    @Mixin
    private AddressOption address = new AddressOption();

    @Option(
            names = {"-n", "--namespace"},
            paramLabel = "NAME",
            description = "The pod's namespace, which completes a short name such as redis. The default is that of the"
                    + " pod that this runs in, or else default.")
    private @Nullable String namespace;

    @Option(names = "--json", description = "Print the verdict as JSON, with the decision log's fields.")
    private boolean json;

    public ExplainCommand() {
        this(System.getenv(), LiveSidecar.of(System.getenv("POSTERN_URL")), Path.of("/etc/resolv.conf"));
    }

    ExplainCommand(Map<String, String> environment, LiveSidecar sidecar, Path resolvConf) {
        this.environment = environment;
        this.sidecar = sidecar;
        this.resolvConf = resolvConf;
    }

    @Override
    public Integer call() {
        try {
            Question question = address.resolve(Question.parse("TARGET", String.join(" ", target)));
            Map<String, String> live =
                    policyFile == null && guardrailFile == null && namespace == null ? sidecar.ask(question) : null;
            Map<String, String> answer = live != null ? live : fromFiles(question);
            if (json) {
                StreamingJson.print(toJson(question, answer), spec.commandLine().getOut());
            } else {
                new ExplanationText(spec.commandLine().getOut()).print(question, answer);
            }
            return "deny".equals(answer.get("verdict")) ? 1 : 0;
        } catch (InvalidPolicyException e) {
            throw new UsageException(String.valueOf(e.getMessage()));
        }
    }

    private Map<String, String> fromFiles(Question question) throws InvalidPolicyException {
        String policy = policyFile != null ? policyFile : variable("POSTERN_POLICY");
        if (policy == null) {
            throw new UsageException("There is no policy to explain. Name one with --policy FILE, or run this beside a"
                    + " sidecar and without --guardrail or --namespace:"
                    + " kubectl exec POD -c postern -- postern explain TARGET");
        }
        String guardrail = guardrailFile != null || policyFile != null ? guardrailFile : variable("POSTERN_GUARDRAIL");
        ResolvConf here = readResolvConf();
        String domain = Objects.requireNonNullElse(here.clusterDomain(), "cluster.local");
        Decider decider = new Decider(
                PolicyStack.of(Inputs.policy(policy).policy(), Inputs.guardrail(guardrail))
                        .at(Instant.now()),
                new Surroundings(domain, Set.of())
                        .withApiServer(Address.tryParse(environment.getOrDefault("KUBERNETES_SERVICE_HOST", ""))));
        if (namespace != null || here.clusterDomain() != null) {
            return new Explainer(decider, namespace != null ? searchList(namespace, domain) : here.search())
                    .explain(question);
        }
        // Outside a pod, a rule for the name as it was typed settles it, since the policy may not be for Kubernetes.
        boolean settled = question.askOf(decider).decidingRule() != null;
        return new Explainer(decider, settled ? List.of() : searchList("default", domain)).explain(question);
    }

    private ResolvConf readResolvConf() {
        try {
            return ResolvConf.parse(Files.readString(resolvConf, StandardCharsets.ISO_8859_1));
        } catch (IOException noFileMeansNoPod) {
            return ResolvConf.parse("");
        }
    }

    /** The search list that the kubelet gives a pod. */
    private static List<String> searchList(String namespace, String domain) {
        if (!namespace.matches("[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")) {
            throw new UsageException(
                    "--namespace takes the name of a Kubernetes namespace, not \"" + Printable.of(namespace) + "\".");
        }
        return List.of(namespace + ".svc." + domain, "svc." + domain, domain);
    }

    private @Nullable String variable(String name) {
        String value = environment.get(name);
        return value == null || value.isBlank() ? null : value;
    }

    private static StreamingJson.Fields toJson(Question question, Map<String, String> answer) {
        Flow flow = question.flow();
        StreamingJson.Fields fields = new StreamingJson.Fields()
                .with("verdict", answer.get("verdict"))
                .with("host", answer.get("host"))
                .with("address", flow.address() == null ? null : flow.address().toString())
                .with("port", flow.port())
                .with("protocol", flow.protocol().label())
                .with("method", question.method())
                .with("path", question.path())
                .with("operation", Objects.toString(question.operation(), null));
        Explainer.DETAILS.forEach(name -> fields.with(name, answer.get(name)));
        return fields;
    }
}
