package dev.postern.cli.live;

import dev.postern.cli.kubernetes.ClusterPod;
import dev.postern.cli.options.UsageException;
import dev.postern.cli.policy.AddressOption;
import dev.postern.cli.policy.ExplanationText;
import dev.postern.cli.policy.LatestDenials;
import dev.postern.cli.policy.LiveSandbox;
import dev.postern.cli.policy.OpenRequests;
import dev.postern.policy.parse.InvalidPolicyException;
import dev.postern.policy.parse.Question;
import java.io.PrintWriter;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

@Command(
        name = "why",
        description = {
            "Lists a sandbox's latest denials and open requests with their fixes, or gives its verdict for TARGET.",
            "For a pod it needs only the rights to get pods and their logs."
        },
        exitCodeListHeading = "%nExit codes:%n",
        exitCodeList = {"0:Allowed, or no denial stands", "1:Denied", "2:The sandbox or the target is invalid"},
        footerHeading = "%nExamples:%n",
        footer = {
            "  postern why sandboxes/agent",
            "  postern why sandboxes/agent github.com:22",
            "  postern why sandboxes/agent DELETE https://api.github.com/repos/a/b"
        })
public final class WhyCommand implements Callable<Integer> {
    @Spec
    private CommandSpec spec;

    @Parameters(
            arity = "0..*",
            paramLabel = "[NS/POD] [TARGET]",
            hideParamSyntax = true,
            description = "The pod, then HOST[:PORT][/udp], [METHOD] URL, or an operation such as git-push URL REF.")
    private List<String> words = List.of();

    @Mixin
    private AddressOption address = new AddressOption();

    @Mixin
    private SandboxOptions sandboxes = new SandboxOptions();

    @Override
    public Integer call() throws InterruptedException {
        String pod = !words.isEmpty() && ClusterPod.isAddress(words.getFirst()) ? words.getFirst() : null;
        Question question = question(words.subList(pod == null ? 0 : 1, words.size()));
        PrintWriter out = spec.commandLine().getOut();
        try (LiveSandbox sandbox = sandboxes.open(pod)) {
            sandbox.caveats().forEach(caveat -> spec.commandLine().getErr().println("postern: " + caveat));
            if (question != null) {
                Map<String, String> answer = sandbox.explain(question);
                new ExplanationText(out).print(question, answer);
                return "deny".equals(answer.get("verdict")) ? 1 : 0;
            }
            LatestDenials denials = new LatestDenials();
            OpenRequests requests = new OpenRequests();
            sandbox.readLog(false, denials.andThen(requests));
            denials.recheck(sandbox);
            denials.print(sandbox.allowOptions(), out);
            requests.print(sandbox.allowOptions(), Instant.now(), out);
            return denials.anyStands() ? 1 : 0;
        }
    }

    private @Nullable Question question(List<String> target) {
        try {
            return target.isEmpty() ? null : address.resolve(Question.parse("TARGET", String.join(" ", target)));
        } catch (InvalidPolicyException invalid) {
            throw new UsageException(String.valueOf(invalid.getMessage()));
        }
    }
}
