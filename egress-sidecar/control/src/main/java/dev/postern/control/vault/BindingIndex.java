package dev.postern.control.vault;

import dev.postern.control.json.RequestRefusal;
import dev.postern.policy.Flow;
import dev.postern.policy.HostPattern;
import dev.postern.policy.RequestPath;
import dev.postern.proxy.intercept.RequestEditor;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** Finds the one binding for a request. An exact host beats a wildcard, and no index is made that could tie. */
final class BindingIndex implements RequestEditor {
    private record IndexedBinding(String name, Match match, Edit edit) {}

    private final Map<String, List<IndexedBinding>> exact = new HashMap<>();
    private final Map<String, List<IndexedBinding>> wildcards = new HashMap<>();

    BindingIndex(Collection<VaultBinding> bindings, Map<String, Secret> secrets) {
        for (VaultBinding binding : bindings) {
            Edit edit = binding.auth().toEdit(name -> secretFor(binding, name, secrets));
            IndexedBinding entry = new IndexedBinding(binding.name(), binding.match(), edit);
            for (HostPattern host : binding.match().hosts()) {
                (host.wildcard() ? wildcards : exact)
                        .computeIfAbsent(host.name(), _ -> new ArrayList<>())
                        .add(entry);
            }
        }
        exact.values().forEach(entries -> refuseTies(entries, entries));
        wildcards.forEach((domain, entries) -> {
            refuseTies(entries, entries);
            refuseTies(entries, wildcardsAbove(domain));
        });
    }

    @Override
    public Outcome edit(Flow flow, boolean tls, String method, String path) {
        List<String> readings = RequestPath.readings(path);
        IndexedBinding entry = find(flow, tls, method, path);
        for (int i = 1; i < readings.size(); i++) {
            if (!Objects.equals(entry, find(flow, tls, method, readings.get(i)))) {
                return new Refusal(
                        403,
                        "The path matches different credential bindings before and after it is normalised."
                                + " Send it without dot segments, doubled slashes or needless escapes.");
            }
        }
        return entry == null ? Edit.UNCHANGED : entry.edit;
    }

    private @Nullable IndexedBinding find(Flow flow, boolean tls, String method, String path) {
        String host = Objects.requireNonNull(flow.host());
        IndexedBinding entry = first(exact.getOrDefault(host, List.of()), flow, tls, method, path);
        return entry != null ? entry : first(wildcardsAbove(host), flow, tls, method, path);
    }

    private static @Nullable IndexedBinding first(
            List<IndexedBinding> entries, Flow flow, boolean tls, String method, String path) {
        for (IndexedBinding entry : entries) {
            if (entry.match.takes(tls, flow.port(), method, path)) {
                return entry;
            }
        }
        return null;
    }

    private List<IndexedBinding> wildcardsAbove(String name) {
        List<IndexedBinding> found = new ArrayList<>();
        for (int dot = name.indexOf('.'); dot >= 0; dot = name.indexOf('.', dot + 1)) {
            found.addAll(wildcards.getOrDefault(name.substring(dot + 1), List.of()));
        }
        return found;
    }

    private static void refuseTies(List<IndexedBinding> some, List<IndexedBinding> others) {
        for (IndexedBinding one : some) {
            for (IndexedBinding other : others) {
                if (!one.name.equals(other.name) && one.match.overlaps(other.match)) {
                    throw RequestRefusal.invalid("The bindings \"" + one.name + "\" and \"" + other.name
                            + "\" could match the same request. Give them different hosts, methods or paths.");
                }
            }
        }
    }

    private static String secretFor(VaultBinding binding, String credential, Map<String, Secret> secrets) {
        Secret secret = secrets.get(credential);
        if (secret == null) {
            throw RequestRefusal.invalid("The binding \"" + binding.name() + "\" uses the credential \"" + credential
                    + "\", which the vault would not hold. Add the credential, or delete the binding.");
        }
        return secret.value();
    }
}
