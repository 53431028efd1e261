import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.lang.classfile.ClassFile;
import java.lang.classfile.constantpool.PoolEntry;
import java.lang.classfile.constantpool.Utf8Entry;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.Collections;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;

/**
 * Finds the classes that nothing names in the large libraries of which Postern uses a small part. They would add to the
 * image, and their index to every sidecar's heap. A name counts wherever a class or a service file has it, also in a string.
 */
final class Unused {
    /** In the parts that Postern uses, none of these puts a class's name together at run time. */
    private static final Pattern LARGE = Pattern.compile("(bcprov|bcpkix|bcutil|graphql-java|guava)-.*");

    private static final Pattern NAME = Pattern.compile("(org[./]bouncycastle|graphql|com[./]google)[./][\\w./$-]+");

    /** For each class of those libraries that has not been reached, the names that it has. */
    private final Map<String, Set<String>> unreached = new HashMap<>();

    Unused(List<Path> jars) throws IOException {
        Set<String> roots = new HashSet<>();
        for (Path jar : jars) {
            boolean large = LARGE.matcher(jar.getFileName().toString()).matches();
            try (ZipFile zip = new ZipFile(jar.toFile())) {
                for (ZipEntry entry : Collections.list(zip.entries())) {
                    if (entry.getName().startsWith("META-INF/services/")) {
                        addNames(new String(zip.getInputStream(entry).readAllBytes(), UTF_8), roots);
                    } else if (entry.getName().endsWith(".class")) {
                        addNames(
                                zip.getInputStream(entry).readAllBytes(),
                                large ? unreached.computeIfAbsent(classOf(entry), _ -> new HashSet<>()) : roots);
                    }
                }
            }
        }
        // Other jars have files of this name too.
        unreached.remove("module-info");
        Deque<String> reached = new ArrayDeque<>(roots);
        while (!reached.isEmpty()) {
            Set<String> names = unreached.remove(reached.pop());
            if (names != null) {
                reached.addAll(names);
            }
        }
    }

    boolean contains(ZipEntry entry) {
        return unreached.containsKey(classOf(entry));
    }

    /** A jar may hold one class in several versions, for different JDKs. */
    private static String classOf(ZipEntry entry) {
        return entry.getName().replaceAll("^META-INF/versions/\\d+/|\\.class$", "");
    }

    private static void addNames(byte[] classFile, Set<String> names) {
        for (PoolEntry constant : ClassFile.of().parse(classFile).constantPool()) {
            if (constant instanceof Utf8Entry text) {
                addNames(text.stringValue(), names);
            }
        }
    }

    private static void addNames(String text, Set<String> names) {
        NAME.matcher(text).results().forEach(name -> names.add(name.group().replace('.', '/')));
    }
}
