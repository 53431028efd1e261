package dev.postern.proxy.dns;

import static org.assertj.core.api.Assertions.assertThat;

import dev.postern.policy.Address;
import dev.postern.policy.Decider;
import dev.postern.policy.Flow;
import dev.postern.policy.Protocol;
import dev.postern.policy.Verdict;
import dev.postern.proxy.Deciders;
import dev.postern.proxy.ledger.Binding;
import dev.postern.proxy.ledger.Ledger;
import dev.postern.proxy.log.Decision;
import dev.postern.proxy.log.DecisionLog;
import dev.postern.proxy.log.LineSink;
import dev.postern.proxy.share.Quota;
import dev.postern.proxy.state.StateDirectory;
import dev.postern.proxy.status.Metrics;
import dev.postern.proxy.upload.Uploads;
import io.netty.channel.EventLoop;
import io.netty.channel.embedded.EmbeddedChannel;
import io.netty.util.concurrent.Future;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.xbill.DNS.ExtendedFlags;
import org.xbill.DNS.Flags;
import org.xbill.DNS.Message;
import org.xbill.DNS.OPTRecord;
import org.xbill.DNS.Rcode;
import org.xbill.DNS.Record;
import org.xbill.DNS.ReverseMap;
import org.xbill.DNS.Section;
import org.xbill.DNS.Type;

/** The DNS layer on the calling thread, with a resolver in memory. Names that start with "slow" get no answer. */
class DnsServiceTest {
    private static final Address ADDRESS = Address.parse("192.0.2.1");
    private static final String SEARCH = ".ns.svc.cluster.local";
    private static final String SIGNATURE = " 13 2 60 20400101000000 20200101000000 1 test. AAAA";

    private final EventLoop loop = new EmbeddedChannel().eventLoop();
    private final List<DnsQuestion> forwarded = new ArrayList<>();
    private final List<Decision> logged = new ArrayList<>();
    private Decider policy = Deciders.of("allow: a.test");
    private String[] records = {"a.test. 60 CNAME edge.cdn.test.", "edge.cdn.test. 60 A 192.0.2.1"};
    private int rcode = Rcode.NOERROR;
    private boolean firewallWorks = true;
    private boolean viaProxy;
    private Ledger ledger;
    private Resolver resolver;
    private DnsService service;

    @BeforeEach
    void start(@TempDir Path directory) throws Exception {
        ResolvConf conf =
                ResolvConf.parse("search ns.svc.cluster.local svc.cluster.local cluster.local\noptions ndots:5");
        Metrics metrics = new Metrics();
        DecisionLog log =
                new DecisionLog(new LineSink(OutputStream.nullOutputStream(), "test"), metrics, 1000, Quota.alone());
        log.observe(logged::add);
        ledger = new Ledger(StateDirectory.open(directory), policy, true);
        resolver = new Resolver(loop, this::upstream, conf, metrics, Quota.alone());
        service = new DnsService(
                loop,
                () -> policy,
                conf,
                ledger,
                _ -> firewallWorks,
                log,
                new Uploads(() -> policy, log::log),
                _ -> viaProxy);
    }

    @Test
    void onlyAnAllowedNameIsForwardedAndItsAddressesAreRecorded() {
        assertThat(ask("b.test", Type.A).getRcode()).isEqualTo(Rcode.NXDOMAIN);
        assertThat(data(ask("a.test", Type.A))).containsExactly("edge.cdn.test.", "192.0.2.1");

        assertThat(forwarded).containsExactly(new DnsQuestion("a.test", Type.A, 0));
        assertThat(ledger.bindings()).containsExactly(new Binding("a.test", ADDRESS, List.of("edge.cdn.test")));
    }

    @Test
    void noAddressLeavesUnlessTheFirewallHasIt() {
        firewallWorks = false;

        assertThat(ask("a.test", Type.A).getRcode()).isEqualTo(Rcode.SERVFAIL);
    }

    @ParameterizedTest
    @ValueSource(ints = {Type.A, Type.AAAA, Type.TXT, Type.CNAME, Type.SRV})
    void aNewGuardrailHoldsForTheAliasesOfACachedAnswerOfAnyType(int type) {
        records = new String[] {records[0], records[1], "test. 60 SOA ns.test. admin.test. 1 2 3 4 60"};
        assertThat(data(ask("a.test", type))).contains("edge.cdn.test.");
        policy = Deciders.of("allow: a.test", "deny: '*.cdn.test'");

        Message reply = ask("a.test", type);

        assertThat(reply.getRcode()).isEqualTo(Rcode.NXDOMAIN);
        assertThat(data(reply)).isEmpty();
        assertThat(forwarded).hasSize(1);
        assertThat(logged.getLast().alias()).isEqualTo("edge.cdn.test");
    }

    @Test
    void anAliasThatIsNoHostNameStillMeetsTheGuardrail() {
        records = new String[] {"a.test. 60 CNAME x\\032y\\.z.CDN.test."};
        policy = Deciders.of("allow: a.test", "deny: '*.cdn.test'");

        assertThat(ask("a.test", Type.A).getRcode()).isEqualTo(Rcode.NXDOMAIN);
        assertThat(logged.getLast().alias()).isEqualTo("x?y?z.cdn.test");
    }

    @ParameterizedTest
    @ValueSource(ints = {Flow.MAX_ALIASES, Flow.MAX_ALIASES + 1, 40})
    void aChainLongerThanTheLimitIsDenied(int length) {
        policy = Deciders.of("allow: 0.test");
        records = IntStream.rangeClosed(0, length)
                .mapToObj(i -> i + (i == length ? ".test. 60 A 192.0.2.1" : ".test. 60 CNAME " + (i + 1) + ".test."))
                .toArray(String[]::new);

        assertThat(ask("0.test", Type.A).getRcode())
                .isEqualTo(length > Flow.MAX_ALIASES ? Rcode.NXDOMAIN : Rcode.NOERROR);
        assertThat(ledger.bindings()).hasSize(length > Flow.MAX_ALIASES ? 0 : 1);
    }

    @Test
    void aDeniedAnswerClosesAnEntryFromBeforeChainsWereKept() {
        Binding old = new Binding("a.test", ADDRESS);
        ledger.record(old.name(), old.aliases(), List.of(ADDRESS), null);
        policy = Deciders.of("allow: a.test", "deny: '*.cdn.test'");

        ask("a.test", Type.A);

        assertThat(ledger.at(ADDRESS))
                .singleElement()
                .satisfies(now -> assertThat(ledger.openings(policy, now)).isEmpty());
    }

    @Test
    void aStandInKeepsTheChainThatLedNowhere() {
        viaProxy = true;
        rcode = Rcode.NXDOMAIN;
        records = new String[] {records[0]};
        assertThat(data(ask("a.test", Type.A))).singleElement().asString().startsWith("198.19.");
        assertThat(ledger.bindings()).flatMap(Binding::aliases).containsExactly("edge.cdn.test");

        policy = Deciders.of("allow: a.test", "deny: '*.cdn.test'");
        assertThat(ask("a.test", Type.A).getRcode()).isEqualTo(Rcode.NXDOMAIN);
    }

    @Test
    void autopathRecordsTheNameThatWasMeantAndAnExternalNameDoesNot() {
        policy = Deciders.of("allow: ['*" + SEARCH + "', a.test]");
        records = new String[] {
            "a.test" + SEARCH + ". 60 CNAME a.test.", "ext" + SEARCH + ". 60 CNAME a.test.", "a.test. 60 A 192.0.2.1"
        };

        ask("ext" + SEARCH, Type.A);
        assertThat(ledger.bindings()).map(Binding::name).containsExactly("ext" + SEARCH);
        ask("a.test" + SEARCH, Type.A);
        assertThat(ledger.at(ADDRESS).getFirst()).isEqualTo(new Binding("a.test", ADDRESS));
    }

    @Test
    void aServiceRecordThatExistsIsNotTakenForASearchExpansion() {
        policy = Deciders.of("allow: web" + SEARCH);
        records = new String[] {"_grpc._tcp.web" + SEARCH + ". 60 SRV 0 0 80 web" + SEARCH + "."};

        assertThat(data(ask("_grpc._tcp.web" + SEARCH, Type.SRV))).hasSize(1);
        assertThat(logged.getLast().isSearchExpansion()).isFalse();
    }

    @ParameterizedTest
    @ValueSource(strings = {"A 192.0.2.1", "AAAA 2001:db8::1"})
    void aReverseLookupIsAnsweredFromTheLedgerWhileTheNameIsAllowed(String record) throws IOException {
        records = new String[] {"a.test. 60 " + record};
        String reverse = ReverseMap.fromAddress(record.split(" ", 2)[1]).toString(true);
        assertThat(ask(reverse, Type.PTR).getRcode()).isEqualTo(Rcode.NXDOMAIN);
        ask("a.test", Type.value(record.split(" ", 2)[0]));

        assertThat(data(ask(reverse, Type.PTR))).containsExactly("a.test.");
        assertThat(logged.getLast().verdict()).isInstanceOf(Verdict.Allow.class);
        policy = Deciders.of("");
        assertThat(ask(reverse, Type.PTR).getRcode()).isEqualTo(Rcode.NXDOMAIN);
        assertThat(forwarded).hasSize(1);
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "in-addr.arpa",
                "2.0.192.in-addr.arpa",
                "x.1.2.0.192.in-addr.arpa",
                "999.2.0.192.in-addr.arpa",
                "-1.2.0.192.in-addr.arpa",
                "ip6.arpa",
                "zz.ip6.arpa",
                "1.ip6.arpa",
                "arpa",
                "b.test"
            })
    void aReverseNameThatSpellsNoAddressIsDenied(String name) {
        ask("a.test", Type.A);

        assertThat(ask(name, Type.PTR).getRcode()).isEqualTo(Rcode.NXDOMAIN);
    }

    @ParameterizedTest
    @ValueSource(ints = {Quota.DNS_QUESTIONS, 1})
    void slowLookupsUnderOneRuleGiveWayToAnothers(int names) {
        policy = Deciders.of("allow: [a.test, '*.flood.test']");
        int lookups = names == 1 ? Quota.WAITING_LOOKUPS : names;
        CompletableFuture<Message> oldest = send(Messages.query("slow0.flood.test.", Type.A));
        for (int i = 1; i < lookups; i++) {
            assertThat(send(Messages.query("slow" + i % names + ".flood.test.", Type.A)))
                    .isNotDone();
        }
        assertThat(ask("more.flood.test", Type.A).getRcode()).isEqualTo(Rcode.SERVFAIL);
        assertThat(oldest).isNotDone();

        assertThat(data(ask("a.test", Type.A))).contains("192.0.2.1");
        assertThat(oldest.getNow(null).getRcode()).isEqualTo(Rcode.SERVFAIL);
    }

    @Test
    void signaturesAndFlagsGoOnlyToAClientThatAsksForThem() {
        records = new String[] {
            "a.test. 60 A 192.0.2.1", "a.test. 60 RRSIG A" + SIGNATURE, "stranger.test. 60 RRSIG A" + SIGNATURE
        };

        Message signed = validating("a.test.", Type.A);
        Message plain = ask("a.test", Type.A);

        assertThat(signed.getSection(Section.ANSWER)).map(Record::getType).containsExactly(Type.A, Type.RRSIG);
        assertThat(signed.getHeader().printFlags()).contains("ad", "cd");
        assertThat(signed.getOPT().getFlags()).isEqualTo(ExtendedFlags.DO);
        assertThat(data(plain)).containsExactly("192.0.2.1");
        assertThat(plain.getHeader().printFlags()).doesNotContain("ad", "cd");
        assertThat(forwarded)
                .map(DnsQuestion::dnssec)
                .containsExactly(DnsQuestion.DNSSEC_OK | DnsQuestion.CHECKING_DISABLED, 0);
    }

    @Test
    void anAnswerThatLostAnAddressIsNotCalledAuthentic() {
        records = new String[] {"a.test. 60 A 192.0.2.1", "a.test. 60 A 10.0.0.1"};

        assertThat(validating("a.test.", Type.A).getHeader().getFlag(Flags.AD)).isFalse();
    }

    @Test
    void aValidatorMayAskOnlyAboutNamesThatAnAllowedAnswerHeld() {
        assertThat(validating("test.", Type.DNSKEY).getRcode()).isEqualTo(Rcode.NXDOMAIN);
        validating("a.test.", Type.A);

        for (String zone : List.of(".", "test.", "cdn.test.")) {
            assertThat(validating(zone, Type.DNSKEY).getRcode()).as(zone).isEqualTo(Rcode.NOERROR);
        }
        assertThat(data(validating("edge.cdn.test.", Type.A))).containsExactly("192.0.2.1");
        assertThat(ledger.bindings()).containsExactly(new Binding("a.test", ADDRESS, List.of("edge.cdn.test")));

        forwarded.clear();
        validating("data.test.", Type.DS);
        validating("data.a.test.", Type.DS);
        validating("cdn.test.", Type.A);
        ask("edge.cdn.test", Type.AAAA);
        policy = Deciders.of("");
        validating("test.", Type.DS);
        assertThat(forwarded).isEmpty();
    }

    private Future<Message> upstream(DnsQuestion question) {
        forwarded.add(question);
        if (question.name().startsWith("slow")) {
            return loop.newPromise();
        }
        try {
            Message response = Messages.response(question.absoluteName().toString(), question.type(), records);
            response.getHeader().setFlag(Flags.AD);
            response.getHeader().setRcode(rcode);
            return loop.newSucceededFuture(response);
        } catch (IOException e) {
            throw new AssertionError(e);
        }
    }

    private Message ask(String name, int type) {
        return send(Messages.query(name + ".", type)).getNow(null);
    }

    private Message validating(String absoluteName, int type) {
        Message query = Messages.query(absoluteName, type);
        query.getHeader().setFlag(Flags.CD);
        query.addRecord(new OPTRecord(1232, 0, 0, ExtendedFlags.DO), Section.ADDITIONAL);
        return send(query).getNow(null);
    }

    private CompletableFuture<Message> send(Message message) {
        CompletableFuture<Message> reply = new CompletableFuture<>();
        service.serve(Messages.parse(message.toWire()), new DnsService.Client() {
            @Override
            public Protocol transport() {
                return Protocol.TCP;
            }

            @Override
            public Resolver resolver() {
                return resolver;
            }

            @Override
            public void reply(Query query, int code, Records answer) {
                try {
                    reply.complete(new Message(Messages.reply(query, code, answer, true)));
                } catch (IOException e) {
                    reply.completeExceptionally(e);
                }
            }
        });
        return reply;
    }

    private static List<String> data(Message reply) {
        return reply.getSection(Section.ANSWER).stream()
                .map(Record::rdataToString)
                .toList();
    }
}
