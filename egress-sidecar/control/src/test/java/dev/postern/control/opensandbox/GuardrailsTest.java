package dev.postern.control.opensandbox;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.postern.policy.Address;
import dev.postern.policy.Flow;
import dev.postern.policy.Policy;
import dev.postern.policy.Surroundings;
import dev.postern.policy.parse.InvalidPolicyException;
import dev.postern.policy.parse.PolicyParser;
import java.util.List;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class GuardrailsTest {
    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            {}                                                         | false
            within: hook.test                                          | false
            {within: [], allow: hook.test}                             | false
            within: other.test                                         | true
            within: {host: '*', access: read}                          | true
            within: {host: hook.test, expires: '2020-01-01T00:00:00Z'} | true
            deny: {preset: kubernetes-api}                             | true
            {guardrails: {}, quarantine: true}                         | true
            """)
    void theWebhookStaysWithinTheLayers(String guardrail, boolean forbidden) throws InvalidPolicyException {
        Policy platform =
                PolicyParser.parseGuardrail("g", guardrail.getBytes(UTF_8)).policy();
        Guardrails guardrails = new Guardrails(platform, List.of(), List.of(), List.of());
        guardrails.placeIn(Surroundings.USUAL.withApiServer(Address.parse("203.0.113.7")));

        assertThat(guardrails.forbid(Flow.tcp("hook.test", Address.parse("203.0.113.7"), 443)))
                .isEqualTo(forbidden);
        assertThat(guardrails.merged().overlay()).isEqualTo(platform.overlay());
    }
}
