package dev.postern.proxy.dns;

import dev.postern.policy.Address;
import dev.postern.policy.Rule;
import dev.postern.proxy.share.Quota;
import dev.postern.proxy.status.Metrics;
import io.netty.channel.EventLoop;
import io.netty.util.concurrent.Future;
import io.netty.util.concurrent.Promise;
import java.io.IOException;
import java.net.UnknownHostException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Function;
import java.util.function.ToIntFunction;
import org.jspecify.annotations.Nullable;
import org.xbill.DNS.Message;
import org.xbill.DNS.Type;

/**
 * Looks names up through a bounded cache. It checks no policy: ask it only for names that are allowed. When too many
 * lookups wait, the rule with the most gives way, so slow names under one wildcard do not hold up other rules' names.
 */
public final class Resolver {
    /** The sidecar's own lookups have a share of their own. No rule's target looks like this. */
    private static final String OWN_SHARE = "(sidecar)";

    /**
     * Where a name leads.
     *
     * @param address null if the chain of aliases ends without one
     */
    public record Found(@Nullable Address address, List<String> aliases) {}

    private record Pending(String share, Future<Message> asking, List<Promise<Answer>> waiters) {}

    private final EventLoop loop;
    private final Function<DnsQuestion, Future<Message>> upstreams;
    private final ResolvConf conf;
    private final Metrics metrics;
    private final Quota quota;
    private final LinkedHashMap<DnsQuestion, Answer> cache = new LinkedHashMap<>(16, 0.75f, true);
    private final Map<DnsQuestion, Pending> inFlight = new LinkedHashMap<>();
    private int cachedBytes;
    private int waiting;

    public Resolver(
            EventLoop loop,
            Function<DnsQuestion, Future<Message>> upstreams,
            ResolvConf conf,
            Metrics metrics,
            Quota quota) {
        this.quota = quota;
        this.conf = conf;
        this.loop = loop;
        this.upstreams = upstreams;
        this.metrics = metrics;
    }

    /** The IPv4 and then the IPv6 addresses of a name that {@code rule} allows. It fails if it finds no address or alias. */
    public Future<List<Found>> find(String name, @Nullable Rule rule) {
        return findFor(shareOf(rule), name);
    }

    private Future<List<Found>> findFor(String share, String name) {
        Promise<List<Found>> result = loop.newPromise();
        Future<Answer> ipv4 = resolveFor(share, new DnsQuestion(name, Type.A, 0));
        Future<Answer> ipv6 = resolveFor(share, new DnsQuestion(name, Type.AAAA, 0));
        ipv4.addListener(_ -> ipv6.addListener(_ -> {
            List<Found> found = new ArrayList<>();
            for (Future<Answer> lookup : List.of(ipv4, ipv6)) {
                if (lookup.isSuccess()) {
                    Answer answer = lookup.getNow();
                    answer.addresses().forEach(address -> found.add(new Found(address, answer.aliases())));
                    if (answer.addresses().isEmpty() && !answer.aliases().isEmpty()) {
                        found.add(new Found(null, answer.aliases()));
                    }
                }
            }
            if (found.isEmpty()) {
                result.tryFailure(ipv4.isSuccess() ? noAddress(name) : ipv4.cause());
            } else {
                result.trySuccess(found);
            }
        }));
        return result;
    }

    /** For a host that the operator named: an address, or a name that the search list may complete. */
    public Future<List<Address>> search(String host) {
        Address literal = Address.tryParse(host.equals("localhost") ? "127.0.0.1" : host);
        if (literal != null) {
            return loop.newSucceededFuture(List.of(literal));
        }
        Promise<List<Address>> result = loop.newPromise();
        tryEach(conf.candidates(host).iterator(), new UnknownHostException(host + " is not a host name"), result);
        return result;
    }

    private void tryEach(Iterator<String> names, Throwable lastFailure, Promise<List<Address>> result) {
        if (!names.hasNext()) {
            result.tryFailure(lastFailure);
            return;
        }
        String name = names.next();
        Future<List<Found>> lookup = findFor(OWN_SHARE, name);
        lookup.addListener(_ -> {
            List<Address> addresses = lookup.isSuccess()
                    ? lookup.getNow().stream()
                            .map(Found::address)
                            .filter(Objects::nonNull)
                            .toList()
                    : List.of();
            if (addresses.isEmpty()) {
                tryEach(names, lookup.isSuccess() ? noAddress(name) : lookup.cause(), result);
            } else {
                result.trySuccess(addresses);
            }
        });
    }

    @Nullable
    Answer cached(DnsQuestion question) {
        Answer answer = cache.get(question);
        if (answer == null || !answer.isFresh()) {
            return null;
        }
        metrics.dnsCacheHit();
        return answer;
    }

    /** For a name that {@code rule} allows. */
    Future<Answer> resolve(DnsQuestion question, @Nullable Rule rule) {
        return resolveFor(shareOf(rule), question);
    }

    private Future<Answer> resolveFor(String share, DnsQuestion question) {
        Answer known = cached(question);
        if (known != null) {
            return loop.newSucceededFuture(known);
        }
        int mostWaiting = quota.waitingLookups.limit();
        while (waiting >= mostWaiting
                || (inFlight.size() >= quota.dnsQuestions.limit() && !inFlight.containsKey(question))) {
            if (!makeRoom(
                    share, waiting >= mostWaiting ? pending -> pending.waiters().size() : _ -> 1)) {
                return loop.newFailedFuture(tooManyLookups());
            }
        }
        Promise<Answer> result = loop.newPromise();
        waiting++;
        Pending earlier = inFlight.get(question);
        if (earlier != null) {
            earlier.waiters().add(result);
            account();
            return result;
        }
        long start = System.nanoTime();
        Future<Message> asking = upstreams.apply(question);
        List<Promise<Answer>> waiters = new ArrayList<>(List.of(result));
        inFlight.put(question, new Pending(share, asking, waiters));
        account();
        asking.addListener(_ -> {
            if (asking.isCancelled()) {
                return;
            }
            metrics.dnsUpstreamTook(System.nanoTime() - start);
            inFlight.remove(question);
            waiting -= waiters.size();
            account();
            if (asking.isSuccess()) {
                Answer answer = Answer.from(asking.getNow(), question.dnssec());
                remember(question, answer);
                waiters.forEach(waiter -> waiter.trySuccess(answer));
            } else {
                waiters.forEach(waiter -> waiter.tryFailure(asking.cause()));
            }
        });
        return result;
    }

    private void account() {
        quota.dnsQuestions.holds(inFlight.size());
        quota.waitingLookups.holds(waiting);
    }

    /** Gives up the oldest question of the share that holds the most, unless {@code share} holds about as much. */
    private boolean makeRoom(String share, ToIntFunction<Pending> cost) {
        Map<String, Integer> held = new HashMap<>();
        inFlight.values().forEach(pending -> held.merge(pending.share(), cost.applyAsInt(pending), Integer::sum));
        Map.Entry<String, Integer> largest = Collections.max(held.entrySet(), Map.Entry.comparingByValue());
        if (largest.getValue() <= held.getOrDefault(share, 0) + 1) {
            return false;
        }
        for (Iterator<Pending> oldestFirst = inFlight.values().iterator(); oldestFirst.hasNext(); ) {
            Pending pending = oldestFirst.next();
            if (pending.share().equals(largest.getKey()) && pending.asking().cancel(false)) {
                oldestFirst.remove();
                waiting -= pending.waiters().size();
                IOException failure = tooManyLookups();
                pending.waiters().forEach(waiter -> waiter.tryFailure(failure));
                return true;
            }
        }
        return false;
    }

    void remember(DnsQuestion question, Answer answer) {
        if (!answer.isFresh()) {
            return;
        }
        Answer replaced = cache.put(question, answer);
        cachedBytes += answer.size() - (replaced == null ? 0 : replaced.size());
        while (cachedBytes > quota.dnsCacheBytes.limit()) {
            cachedBytes -= cache.pollFirstEntry().getValue().size();
        }
        quota.dnsCacheBytes.holds(cachedBytes);
    }

    /** Names that pass without a rule have one share together. */
    private static String shareOf(@Nullable Rule rule) {
        return rule == null ? "" : rule.target().toString();
    }

    private static IOException tooManyLookups() {
        return new IOException("too many lookups are waiting for the resolver");
    }

    private static UnknownHostException noAddress(String name) {
        return new UnknownHostException(name + " has no address");
    }
}
