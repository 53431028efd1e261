package dev.postern.tests.intercept;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.postern.policy.Credential;
import dev.postern.policy.TrustVariables;
import dev.postern.tests.lab.Await;
import dev.postern.tests.lab.Command;
import dev.postern.tests.lab.HttpOrigin;
import dev.postern.tests.lab.HttpReply;
import dev.postern.tests.lab.Lab;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** The policy of docs/credentials.md, read from the page, in a pod that began with no inspected rule. */
class CodingAgentIT {
    private static final String REPOSITORY = "https://github.com/acme/site.git";

    private static Sandbox sandbox;
    private static String page;
    private static String policy;
    private static HttpOrigin model;

    @BeforeAll
    static void start() throws IOException {
        sandbox = new Sandbox();
        page = Files.readString(Sandbox.ROOT.resolve("docs/credentials.md"));
        policy = block("yaml");
        Lab lab = sandbox.lab;
        lab.write(".gitconfig", "[user]\nname = Test\nemail = test@example.test\n[init]\ndefaultBranch = main\n");
        lab.internet().sh("""
                git init -q seed; echo private >seed/README; git -C seed add .; git -C seed commit -qm first
                git clone -q --bare seed served/acme/site.git
                """);
        lab.host("github.com")
                .https(443)
                .answer(new GitServer(lab.directory().resolve("served"), "x-access-token:" + Sandbox.SECRET));
        model = lab.host("api.anthropic.com").https(443);
        sandbox.sidecar
                .env("POSTERN_JAVA_OPTIONS", "-Dio.netty.leakDetection.level=paranoid -Xlog:class+load:classes.log")
                .env("GITHUB_TOKEN", Sandbox.SECRET)
                .env("ANTHROPIC_API_KEY", Sandbox.SECRET)
                .policy("allow: [api.anthropic.com]")
                .start();
    }

    @AfterAll
    static void stop() throws IOException {
        if (sandbox != null) {
            sandbox.close();
        }
    }

    @BeforeEach
    void usePolicy() {
        sandbox.sidecar.policy(policy);
    }

    @Test
    void thePolicyMeetsItsExpectationsAndThePageListsEveryVariable() {
        Path file = sandbox.lab.write("agent.yaml", policy);

        sandbox.lab
                .pod()
                .command(Lab.postern().toString(), "check", "--strict", file.toString())
                .run()
                .ok();
        assertThat(page).contains(TrustVariables.forDirectory("/", _ -> null).keySet());
    }

    @Test
    void cloneWorksAndOnlyAnAgentsBranchTakesAPush() {
        assertThat(sandbox.sh("git clone -q " + REPOSITORY + "; cat site/README")
                        .run()
                        .ok())
                .isEqualTo("private\n");

        Command.Result push = sandbox.sh("""
                        cd site; head -c 3000000 /dev/urandom >big; git add .; git commit -qm second
                        git push
                        """).run();

        assertThat(push.exit()).isNotZero();
        assertThat(push.err()).contains(block("text").lines().toList());
        assertThat(sandbox.lab.internet().sh("git -C served/acme/site.git log --all --format=%s"))
                .isEqualTo("first\n");
        sandbox.sidecar.awaitDecision("verdict", "deny", "method", "POST", "path", "/acme/site.git/git-receive-pack");

        sandbox.sh("git -C site push origin HEAD:agent/fix").run().ok();
        assertThat(sandbox.lab.internet().sh("git -C served/acme/site.git log --format=%s agent/fix"))
                .isEqualTo("second\nfirst\n");
    }

    @Test
    void withoutInspectionTheServerTurnsTheCloneAway() {
        sandbox.sidecar.policy("allow: [github.com]");

        Command.Result clone = sandbox.sh("GIT_TERMINAL_PROMPT=0 git clone " + REPOSITORY + " bare")
                .run();

        assertThat(clone.err()).contains("could not read Username");
    }

    @Test
    void aProcessThatIsAlreadyRunningOutlivesTheFirstInspectedRuleAndAKill() throws IOException {
        sandbox.sidecar.policy("allow: [api.anthropic.com]").restart();
        model.forget();
        // Node reads its roots once, as it starts.
        sandbox.lab.write("agent.js", """
                require('readline').createInterface(process.stdin).on('line', key => require('https')
                  .request('https://api.anthropic.com/v1/messages',
                    {method: 'POST', agent: false, headers: {'x-api-key': key}}, r => console.log(r.resume().statusCode))
                  .on('error', console.log).end())
                """);
        Process agent = sandbox.sh("exec node agent.js").start();
        Path maps = Path.of("/proc/" + sandbox.sidecar.process().pid() + "/maps");
        Path classes = sandbox.lab.directory().resolve("classes.log");

        call(agent);
        assertThat(maps).content().as("before the first inspected rule").doesNotContain("tcnative");
        sandbox.sidecar.policy(policy);
        assertThat(classes).content().doesNotContain("intercept.codec.Http1Downstream");
        call(agent);
        assertThat(maps).content().contains("/lib/native/libnetty_tcnative");
        assertThat(classes).content().contains("intercept.codec.Http1Downstream");
        sandbox.sidecar.restart();
        call(agent);

        agent.destroy();
        assertThat(model.requests())
                .extracting(request -> request.header("x-api-key"))
                .containsExactly(Credential.PLACEHOLDER, Sandbox.SECRET, Sandbox.SECRET);
    }

    private static void call(Process agent) throws IOException {
        agent.getOutputStream().write((Credential.PLACEHOLDER + "\n").getBytes(UTF_8));
        agent.getOutputStream().flush();
        Await.until("an answer", () -> agent.getInputStream().available() > 0);
        assertThat(HttpReply.line(agent.getInputStream())).isEqualTo("200");
    }

    private static String block(String language) {
        int start = page.indexOf('\n', page.indexOf("```" + language)) + 1;
        return page.substring(start, page.indexOf("```", start));
    }
}
