package dev.postern.policy.parse;

import static dev.postern.policy.Policies.parse;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assertions.assertThrows;

import dev.postern.policy.Decider;
import dev.postern.policy.Flow;
import dev.postern.policy.Policy;
import dev.postern.policy.Surroundings;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.function.IntFunction;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class LimitsTest {
    /** Holds one policy in force while it reads and indexes the next, as a sidecar does. */
    static final class Reload {
        public static void main(String[] files) throws Exception {
            Decider inForce = new Decider(Policy.EMPTY, Policy.EMPTY, Surroundings.USUAL);
            for (String file : files) {
                try {
                    Policy next = PolicyParser.parse(file, Files.readAllBytes(Path.of(file)))
                            .policy();
                    inForce = new Decider(next, inForce.guardrail(), Surroundings.USUAL);
                } catch (InvalidPolicyException refusal) {
                    System.out.print("refused:");
                }
                System.out.print(inForce.connect(Flow.tcp("host-99999.example.test", null, 443))
                                .label() + " ");
            }
        }
    }

    @Test
    void theLargestPoliciesReplaceEachOtherInTheSidecarsHeap(@TempDir Path directory) throws Exception {
        Path firstMatch = Files.writeString(
                directory.resolve("a"),
                "{\"egress\": ["
                        + lines(
                                Limits.RULES,
                                i -> "{\"action\": \"allow\", \"target\": \"host-" + i + ".example.test\"},")
                        + "]}");
        Path detailed = Files.writeString(
                directory.resolve("b"),
                "allow:\n"
                        + lines(
                                Limits.RULES,
                                i -> "- {host: host-" + i + ".example.test, ports: [443, 8443], private: true}"));
        Path bulky = Files.writeString(
                directory.resolve("c"),
                "allow:\n"
                        + lines(
                                Limits.RULES,
                                i -> "- {host: h" + i + ".test, http: [GET /" + i
                                        + "/b/c/d/e/f/g/h/i/j/k/l/m/n/o/p/q/r/s/t, PUT /a/" + i + "]}"));
        Path patterns = Files.writeString(
                directory.resolve("d"), "allow:\n" + lines(Limits.RULES, i -> "- '*-" + i + ".*.test'"));
        Process jvm = new ProcessBuilder(
                        Path.of(System.getProperty("java.home"), "bin/java").toString(),
                        "-Xmx144m",
                        "-XX:NewSize=2m",
                        "-XX:MaxNewSize=8m",
                        "-Xss512k",
                        "-XX:+UseSerialGC",
                        "-XX:+UseCompactObjectHeaders",
                        "-cp",
                        System.getProperty("java.class.path"),
                        Reload.class.getName(),
                        firstMatch.toString(),
                        detailed.toString(),
                        bulky.toString(),
                        patterns.toString())
                .redirectErrorStream(true)
                .start();
        assertThat(jvm.getInputStream()).hasContent("allow allow refused:allow allow ");
    }

    @Test
    void comparesManyRulesForOneHost() throws Exception {
        String rules =
                lines(20_000, i -> "- {host: a.test, ports: " + (100 + i) + (i % 2 == 0 ? ", http: GET /}" : "}"));
        assertThat(parse("allow:\n" + rules).policy().allow()).hasSize(20_000);
    }

    @Test
    void refusesWhatIsBeyondALimit() {
        refuses(" ".repeat(Limits.BYTES + 1), "larger than 16 MiB");
        refuses("allow: " + "[".repeat(100_000), "more than 32 deep");
        refuses("allow: " + "a".repeat(2 * Limits.VALUE_LENGTH), "longer than 1 MiB");
        refuses("allow: " + "a".repeat(Limits.RULE_LENGTH + 1), "longer than 2048");
        refuses("allow:\n" + "- a.test\n".repeat(Limits.RULES + 1), "more than 150000 entries");
        refuses("allow:\n" + "- preset: huggingface\n".repeat(10_000), "more than 150000 rules");
        String everyOtherPort = lines(300, i -> "" + (100 + 2 * i)).replace('\n', ',');
        refuses("allow:\n" + lines(700, i -> "- a.test:" + everyOtherPort + "," + (1000 + i)), "different port lists");
        refuses(lines(Limits.FIELDS + 1, i -> "k" + i + ": 1"), "more than 1000 keys");
        refuses(lines(Limits.ANCHORS + 1, i -> "- &a" + i + " x"), "more than 10000 anchors");
        refuses(
                "allow:\n"
                        + lines(
                                4000,
                                i -> "- {host: a.test, http: GET /a/b/" + i + ", credential: {from: {env: T" + i
                                        + "}}}"),
                "too many rules with different credentials");
        refuses("allow:\n" + lines(3000, i -> "- {host: '*-" + i + ".test', http: GET /}"), "Too many wildcards");
    }

    @Test
    void refusesAliasBombs() {
        refuses(
                "a0: &a0 x\n" + lines(20, i -> "a%d: &a%<d [%s]".formatted(i + 1, ("*a" + i + ",").repeat(9))),
                "aliases expanded");
        refuses("a: &a " + "x".repeat(100_000) + "\nb: [" + "*a,".repeat(1000) + "]", "aliases expanded");
        refuses(
                "metadata:\n- &a0 [a.test]\n" + lines(9000, i -> "- &a%d [*a%d]".formatted(i + 1, i))
                        + "\nspec: {allow: *a1300}",
                "more than 32 deep");
    }

    @Test
    void listsOnlySoManyProblems() {
        assertThat(assertThrows(InvalidPolicyException.class, () -> parse("allow:\n" + "- .a.test\n".repeat(5000)))
                        .problems())
                .hasSize(Limits.PROBLEMS + 1)
                .last()
                .asString()
                .contains("more than 200 problems");
    }

    private static void refuses(String policy, String message) {
        assertThatThrownBy(() -> parse(policy))
                .isInstanceOf(InvalidPolicyException.class)
                .hasMessageContaining(message);
    }

    private static String lines(int count, IntFunction<String> line) {
        return IntStream.range(0, count).mapToObj(line).collect(Collectors.joining("\n"));
    }
}
