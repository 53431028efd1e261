package dev.postern.proxy;

import static java.nio.charset.StandardCharsets.US_ASCII;

import dev.postern.policy.Address;
import dev.postern.policy.Decider;
import dev.postern.policy.Surroundings;
import dev.postern.proxy.dns.DnsServer;
import dev.postern.proxy.dns.DnsService;
import dev.postern.proxy.dns.ResolvConf;
import dev.postern.proxy.dns.Resolver;
import dev.postern.proxy.dns.Upstreams;
import dev.postern.proxy.firewall.Conntrack;
import dev.postern.proxy.firewall.Firewall;
import dev.postern.proxy.firewall.FirewallException;
import dev.postern.proxy.firewall.Netfilter;
import dev.postern.proxy.firewall.PacketLog;
import dev.postern.proxy.firewall.Wiring;
import dev.postern.proxy.ledger.HostsFile;
import dev.postern.proxy.ledger.Ledger;
import dev.postern.proxy.linux.SandboxNetwork;
import dev.postern.proxy.linux.SocketAddress;
import dev.postern.proxy.log.DecisionLog;
import dev.postern.proxy.log.Diagnostics;
import dev.postern.proxy.relay.InspectedFlow;
import dev.postern.proxy.relay.Intake;
import dev.postern.proxy.relay.Relay;
import dev.postern.proxy.relay.UpstreamProxy;
import dev.postern.proxy.share.Quota;
import dev.postern.proxy.state.StateDirectory;
import dev.postern.proxy.status.Metrics;
import dev.postern.proxy.status.StatusServer;
import dev.postern.proxy.upload.Uploads;
import io.netty.channel.IoEventLoop;
import io.netty.util.concurrent.Future;
import java.io.IOException;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.function.Supplier;

/**
 * Builds one sandbox's DNS layer, firewall and proxy, and joins them. The slow steps run on the caller's thread. Traffic
 * is taken only after the last step, so none meets a half-built sandbox.
 */
final class DataPlane {
    private static final int GUARD_MILLIS = 250;
    private static final int SUMMARY_MILLIS = 1000;

    /**
     * For both duties in a shared engine, where a thousand idle sandboxes must not keep a loop busy. Nothing but Postern
     * runs in a gate, so its rules need less watching.
     */
    private static final int SHARED_CHECK_MILLIS = 5000;

    private static final int SELF_TEST_SECONDS = 20;

    record Parts(
            Engine engine,
            Tenancy tenancy,
            SandboxSetup setup,
            StateDirectory state,
            ResolvConf resolvConf,
            Netfilter netfilter,
            Supplier<Decider> policy,
            DecisionLog log,
            Uploads uploads,
            Metrics metrics,
            Consumer<InspectedFlow> inspector) {}

    final Ledger ledger;
    final Relay relay;
    final Firewall firewall;
    final PacketLog packetLog;
    final List<String> warnings = new ArrayList<>();

    private final Parts parts;
    private final EngineLoop host;
    private final IoEventLoop loop;
    private final SandboxNetwork network;
    private final Intake intake;
    private final DnsServer dns;
    private final Wiring wiring;

    DataPlane(Parts parts) throws FirewallException, EnforcementException {
        Engine engine = parts.engine();
        ResolvConf conf = parts.resolvConf();
        Decider first = parts.policy().get();
        UpstreamProxy proxy = parts.setup().config().upstreamProxy();
        Conntrack conntrack = parts.netfilter().conntrack();
        this.parts = parts;
        this.host = parts.tenancy().host();
        this.loop = parts.tenancy().loop();
        this.network = parts.setup().network();

        List<SocketAddress> chosen = parts.setup().config().dnsUpstreams();
        List<SocketAddress> upstreams = chosen.isEmpty() ? PodNetwork.onDnsPort(conf.nameServers()) : chosen;
        List<SocketAddress> docker = chosen.isEmpty() ? PodNetwork.onDnsPort(conf.dockerUpstreams()) : List.of();
        Resolver resolver = resolver(parts, upstreams, parts.tenancy().quota());
        dns = new DnsServer(
                loop, network, resolver, docker.isEmpty() ? resolver : resolver(parts, docker, Quota.alone()));

        ledger = new Ledger(parts.state(), first, proxy != null, parts.tenancy().quota().ledgerEntries);
        ledger.pin(HostsFile.atFirstStart(
                parts.setup().etc().resolve("hosts"),
                parts.state(),
                parts.netfilter().isRestart(),
                first.surroundings()));
        ledger.keepInUse(binding -> conntrack.carriesFlow(binding.address()));
        relay = new Relay(new Relay.Parts(
                loop,
                host.budget,
                network,
                parts.policy(),
                ledger,
                resolver,
                conf.search(),
                proxy,
                engine.tuning.connectSeconds(),
                engine.tuning.denialNote(),
                parts.log(),
                parts.uploads(),
                parts.inspector()));
        intake = new Intake(relay, conntrack);

        List<SocketAddress> asked = new ArrayList<>(upstreams);
        asked.addAll(docker);
        wiring = wiring(asked, first.surroundings());
        packetLog = parts.netfilter().packetLog(new KernelDecisions(parts.policy(), ledger, parts.log()), intake::held);
        firewall = parts.netfilter().firewall(wiring, ledger, parts.metrics());
        warnings.addAll(firewall.start(first));
        host.runOnLoop(this::takeTraffic);
        warnings.forEach(Diagnostics::warn);
    }

    void testRedirect() throws EnforcementException {
        for (Wiring.Listeners listeners : wiring.listeners()) {
            Address loopback = listeners.ipv4() ? PodNetwork.LOOPBACK4 : PodNetwork.LOOPBACK6;
            Future<Address> test = host.onLoop(() -> intake.testRedirect(loopback));
            if (!test.awaitUninterruptibly(SELF_TEST_SECONDS, TimeUnit.SECONDS) || !test.isSuccess()) {
                throw new EnforcementException("a test flow to " + loopback + " did not come through the redirect"
                        + (test.isDone() ? " (" + Diagnostics.describe(test.cause()) + ")" : "")
                        + ". The kernel needs the nf_nat, nft_nat and nf_conntrack modules, and no other program may"
                        + " redirect this pod's traffic.");
            }
        }
    }

    // Call cutOff, summarise, close and takeTraffic on the event loop.

    void cutOff() {
        firewall.cutOff();
        relay.closeAll();
    }

    void summarise() {
        packetLog.reconcile();
        parts.log().summarise();
    }

    void close() {
        if (network.isOpen()) {
            relay.closeAll();
            summarise();
            firewall.remove();
            network.close();
        }
    }

    private void takeTraffic() {
        UpstreamProxy proxy = parts.setup().config().upstreamProxy();
        dns.serve(new DnsService(
                loop,
                parts.policy(),
                parts.resolvConf(),
                ledger,
                firewall::update,
                parts.log(),
                parts.uploads(),
                name -> proxy != null
                        && proxy.carries(name, null, parts.policy().get().surroundings())));
        intake.start();
        packetLog.start(loop);
        network.onClose(relay::abandonAll);
        if (parts.tenancy().quota().isShared()) {
            repeat(SHARED_CHECK_MILLIS, () -> {
                firewall.guard();
                summarise();
            });
        } else {
            repeat(GUARD_MILLIS, firewall::guard);
            repeat(SUMMARY_MILLIS, this::summarise);
        }
        checkForSocketLoadBalancing();
    }

    private void checkForSocketLoadBalancing() {
        long before = parts.netfilter().rewrittenTestPackets();
        wiring.services().forEach(intake::sendTestPacket);
        if (parts.netfilter().rewrittenTestPackets() > before) {
            warnings.add("this node rewrites Service addresses inside connect(), before the firewall sees them. So"
                    + " allowed Services may be refused, and a deny of a Service's address does not hold. With Cilium,"
                    + " set socketLB.hostNamespaceOnly=true. With Calico, set bpfConnectTimeLoadBalancing: Disabled.");
        }
    }

    private void repeat(int millis, Runnable duty) {
        Future<?> repetition = host.repeat(millis, duty, parts.setup().failure());
        network.onClose(() -> repetition.cancel(false));
    }

    private static Resolver resolver(Parts parts, List<SocketAddress> servers, Quota quota) {
        IoEventLoop loop = parts.tenancy().loop();
        Upstreams upstreams = new Upstreams(
                loop, parts.setup().network(), servers, parts.setup().config().dnsTimeout());
        return new Resolver(loop, upstreams, parts.resolvConf(), parts.metrics(), quota);
    }

    /** Opens the ports that the rules will redirect to. */
    private Wiring wiring(List<SocketAddress> upstreams, Surroundings surroundings) throws EnforcementException {
        List<Wiring.Listeners> listeners = new ArrayList<>(List.of(listen(Address.ipv4(0))));
        if (surroundings.ownAddresses().contains(PodNetwork.LOOPBACK6)) {
            listeners.add(listen(new Address(0, 0)));
        }
        Set<Address> nameServers = new LinkedHashSet<>(parts.resolvConf().nameServers());
        upstreams.forEach(upstream -> nameServers.add(upstream.address()));
        Integer apiPort = parts.setup().apiPort();
        return new Wiring(
                network.marks(),
                listeners,
                List.copyOf(nameServers),
                upstreams,
                apiPort == null ? List.of(StatusServer.PORT) : List.of(StatusServer.PORT, apiPort),
                PodNetwork.services(
                        parts.resolvConf(), parts.setup().variables().apply("KUBERNETES_SERVICE_HOST")),
                PodNetwork.primaries(network, surroundings),
                surroundings);
    }

    /**
     * Conntrack keeps redirecting a client's UDP socket to the same DNS port, so a restart reuses that port if it can.
     */
    private Wiring.Listeners listen(Address wildcard) throws EnforcementException {
        String file = wildcard.isIpv4() ? "dns-port-4" : "dns-port-6";
        int earlier = earlierPort(parts.state(), file);
        Wiring.Listeners listeners = host.onLoop(() -> new Wiring.Listeners(
                wildcard.isIpv4(),
                intake.listen(wildcard),
                intake.reservePort(wildcard),
                dns.listenUdp(wildcard, earlier),
                dns.listenTcp(wildcard)));
        try {
            parts.state().write(file, Integer.toString(listeners.dnsUdp()).getBytes(US_ASCII));
        } catch (IOException alreadyReported) {
            // StateDirectory has warned that nothing will survive a restart.
        }
        return listeners;
    }

    private static int earlierPort(StateDirectory state, String file) {
        try {
            byte[] text = state.read(file);
            return text == null ? 0 : Integer.parseInt(new String(text, US_ASCII)) & 0xffff;
        } catch (IOException | NumberFormatException damaged) {
            return 0;
        }
    }
}
