package dev.postern.cli.imports;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.StreamReadFeature;
import com.fasterxml.jackson.core.json.JsonReadFeature;
import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.json.JsonMapper;
import dev.postern.cli.options.UsageException;
import dev.postern.cli.policy.Inputs;
import dev.postern.policy.parse.Encodings;
import dev.postern.policy.parse.Limits;
import dev.postern.policy.parse.Printable;
import java.io.PrintWriter;
import java.util.ArrayList;
import java.util.List;
import org.snakeyaml.engine.v2.api.Load;
import org.snakeyaml.engine.v2.api.LoadSettings;
import org.snakeyaml.engine.v2.exceptions.YamlEngineException;
import org.snakeyaml.engine.v2.schema.CoreSchema;
import picocli.CommandLine.Command;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

@Command(
        name = "import",
        description = {
            "Prints a policy for another tool's allow-list, and lists what has no equal.",
            "It reads Cilium, Istio, NetworkPolicy, Squid, Smokescreen, sandbox-runtime, OpenShell and plain lists."
        },
        exitCodeListHeading = "%nExit codes:%n",
        exitCodeList = {"0:A policy was printed", "2:The file cannot be read"},
        footerHeading = "%nExamples:%n",
        footer = {
            "  postern import squid.conf > policy.yaml",
            "  kubectl get networkpolicies -o yaml | postern import - --only agents"
        })
public final class ImportCommand implements Runnable {
    private static final JsonMapper JSON = JsonMapper.builder()
            .enable(JsonReadFeature.ALLOW_JAVA_COMMENTS, JsonReadFeature.ALLOW_TRAILING_COMMA)
            .enable(StreamReadFeature.STRICT_DUPLICATE_DETECTION)
            .enable(DeserializationFeature.FAIL_ON_TRAILING_TOKENS)
            .build();

    @Spec
    private CommandSpec spec;

    @Parameters(paramLabel = "FILE", description = "The other tool's file; - is stdin.")
    private String file;

    @Option(
            names = "--only",
            paramLabel = "NAME",
            description = "The Kubernetes object or the Smokescreen service to take.")
    private List<String> only = new ArrayList<>();

    @Override
    public void run() {
        byte[] content = Inputs.content(file);
        if (content.length > Limits.BYTES) {
            throw unreadable("it is larger than " + (Limits.BYTES >> 20) + " MiB");
        }
        PolicyDraft draft = new PolicyDraft();
        read(new String(content, Encodings.detect(content)).replace("\ufeff", ""), draft);
        String policy = draft.policy();
        PrintWriter out = spec.commandLine().getOut();
        draft.notes().forEach(note -> out.println("# " + note));
        out.print(policy);
        out.flush();
        // Stdout usually goes to a file, which nobody may open.
        List<String> wider =
                draft.notes().stream().filter(note -> note.startsWith("WIDER")).toList();
        PrintWriter err = spec.commandLine().getErr();
        wider.forEach(note -> err.println("postern: " + note));
        if (draft.notes().size() > wider.size()) {
            err.println("postern: The comments at the top of the policy list what was left out.");
        }
    }

    private void read(String text, PolicyDraft draft) {
        if (SquidImport.recognises(text)) {
            new SquidImport(draft).read(text);
            return;
        }
        boolean json = text.matches("(?s)(\\s*//[^\\n]*)*+\\s*(\\{\\s*(\"|//|/\\*)|\\[\\s*\").*");
        if (!json && text.lines().noneMatch(line -> line.matches("\\{?[\\w\"'-]+ *:(\\s.*)?"))) {
            hosts(text.lines().toList(), draft);
            return;
        }
        List<JsonNode> documents = parse(text, json);
        JsonNode first = documents.isEmpty() ? JSON.missingNode() : documents.getFirst();
        if (first.has("kind") && !first.path("apiVersion").asText().startsWith("postern.dev")) {
            new KubernetesImport(draft)
                    .read(
                            documents.stream()
                                    .flatMap(each -> Trees.list(each.has("items") ? each.get("items") : each).stream())
                                    .toList(),
                            only);
        } else if (documents.size() > 1) {
            throw unreadable("it holds several documents. Import each by itself");
        } else if (first.isArray()) {
            hosts(Trees.texts(first), draft);
        } else if (first.has("network_policies")) {
            new OpenShellImport(draft).read(first);
        } else if (SandboxRuntimeImport.networkOf(first).has("allowedDomains")) {
            SandboxRuntimeImport.read(first, draft);
        } else if (SmokescreenImport.recognises(first)) {
            SmokescreenImport.read(first, only, draft);
        } else {
            throw unreadable(
                    "it is in none of the formats that `postern import --help` lists. Postern's and OpenSandbox's own need no import");
        }
    }

    private void hosts(List<String> lines, PolicyDraft draft) {
        HostListImport.read(lines, draft);
        if (draft.isEmpty()) {
            throw unreadable("it lists no host");
        }
    }

    private List<JsonNode> parse(String text, boolean json) {
        try {
            if (json) {
                return List.of(JSON.readTree(text));
            }
            List<JsonNode> documents = new ArrayList<>();
            LoadSettings settings = LoadSettings.builder()
                    .setSchema(new CoreSchema())
                    .setCodePointLimit(Limits.BYTES)
                    .build();
            for (Object document : new Load(settings).loadAllFromString(text)) {
                if (document != null) {
                    documents.add(JSON.valueToTree(document));
                }
            }
            return documents;
        } catch (JsonProcessingException e) {
            throw unreadable("line " + e.getLocation().getLineNr() + " is not valid JSON: " + e.getOriginalMessage());
        } catch (YamlEngineException | IllegalArgumentException | IndexOutOfBoundsException | StackOverflowError e) {
            throw unreadable(
                    "it is not valid YAML: " + String.valueOf(e.getMessage()).replaceAll("\\s+", " "));
        }
    }

    private UsageException unreadable(String why) {
        return new UsageException(
                "Cannot import " + Printable.of(Inputs.label(file)) + ": " + Printable.of(why, 400) + ".");
    }
}
