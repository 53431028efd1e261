import java.io.BufferedOutputStream;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.attribute.FileTime;
import java.time.LocalDateTime;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.jar.Attributes;
import java.util.jar.JarFile;
import java.util.jar.Manifest;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import java.util.zip.ZipOutputStream;

/** Lays out the distribution in TARGET/postern. Maven runs it on the build's JDK, as: Assemble DIST TARGET VERSION */
final class Assemble {
    private static final Pattern NATIVE_JAR = Pattern.compile("netty-.*-(linux|osx|windows)-\\w+\\.jar");

    /** The JVM keeps the index of every jar on its class path in memory. */
    private static final Pattern NOT_IN_SIDECAR =
            Pattern.compile("(kubernetes|guava|jackson-data|snakeyaml-\\d|zjsonpatch|postern-injector)-?.*");

    public static void main(String[] args) throws Exception {
        Path dist = Path.of(args[0]);
        Path target = Path.of(args[1]);
        String version = args[2];
        Path home = target.resolve("postern");
        FileTime started = FileTime.fromMillis(System.currentTimeMillis());

        // Nothing made from the previous jars may outlive them.
        delete(target.resolve("assembled"));
        delete(target.resolve("postern-" + version + ".tar.gz"));
        for (String part : List.of("cache", "bin", "lib", "sbom.cdx.json")) {
            delete(home.resolve(part));
        }
        Path bin = Files.createDirectories(home.resolve("bin"));
        Files.copy(dist.resolve("bin/postern"), bin.resolve("postern"), StandardCopyOption.COPY_ATTRIBUTES);
        Files.createSymbolicLink(bin.resolve("kubectl-postern"), Path.of("postern"));

        List<Path> jars = new ArrayList<>(List.of(target.resolve("postern-cli-" + version + ".jar")));
        for (String jar :
                Files.readString(target.resolve("runtime.classpath")).strip().split(File.pathSeparator)) {
            jars.add(Path.of(jar));
        }
        copyLibraries(jars, home.resolve("lib"));
        link(dist, "runtime", home);
        link(dist, "cache", home);
        Files.setLastModifiedTime(Files.createFile(target.resolve("assembled")), started);
    }

    private static void copyLibraries(List<Path> jars, Path lib) throws IOException {
        Path natives = Files.createDirectories(lib.resolve("native"));
        List<Path> copies = new ArrayList<>();
        for (Path jar : jars) {
            String name = jar.getFileName().toString();
            if (NATIVE_JAR.matcher(name).matches()) {
                extractLinuxLibraries(jar, natives);
            } else {
                copies.add(Files.copy(jar, lib.resolve(name + ".part")));
                Cacheable.make(copies.getLast());
            }
        }
        Unused unused = new Unused(copies);
        List<String> classPath = new ArrayList<>();
        for (Path copy : copies) {
            classPath.add(copy.getFileName().toString().replace(".part", ""));
            store(copy, unused, lib.resolve(classPath.getLast()));
            Files.delete(copy);
        }
        writeClassPath(classPath, lib.resolve("postern.jar"));
        classPath.removeIf(NOT_IN_SIDECAR.asMatchPredicate());
        writeClassPath(classPath, lib.resolve("postern-sidecar.jar"));
    }

    /** An image's layer is compressed as a whole, which saves a third more than compressing each class by itself. */
    private static void store(Path jar, Unused unused, Path uncompressed) throws IOException {
        try (ZipFile in = new ZipFile(jar.toFile());
                ZipOutputStream out =
                        new ZipOutputStream(new BufferedOutputStream(Files.newOutputStream(uncompressed)))) {
            for (ZipEntry entry : Collections.list(in.entries())) {
                if (unused.contains(entry)) {
                    continue;
                }
                ZipEntry stored = new ZipEntry(entry);
                stored.setMethod(ZipEntry.STORED);
                stored.setCompressedSize(entry.getSize());
                out.putNextEntry(stored);
                try (InputStream content = in.getInputStream(entry)) {
                    content.transferTo(out);
                }
            }
        }
    }

    /** Netty would otherwise unpack them at each start, which takes a writable /tmp. */
    private static void extractLinuxLibraries(Path jar, Path directory) throws IOException {
        try (ZipFile zip = new ZipFile(jar.toFile())) {
            for (ZipEntry entry : Collections.list(zip.entries())) {
                if (entry.getName().endsWith(".so")) {
                    Files.copy(
                            zip.getInputStream(entry),
                            directory.resolve(Path.of(entry.getName()).getFileName()));
                }
            }
        }
    }

    /** The AOT cache needs the same order at every start, and that of {@code lib/*} depends on the file system. */
    private static void writeClassPath(List<String> names, Path jar) throws IOException {
        Manifest manifest = new Manifest();
        manifest.getMainAttributes().put(Attributes.Name.MANIFEST_VERSION, "1.0");
        manifest.getMainAttributes().put(Attributes.Name.CLASS_PATH, String.join(" ", names));
        try (ZipOutputStream out = new ZipOutputStream(Files.newOutputStream(jar))) {
            ZipEntry entry = new ZipEntry(JarFile.MANIFEST_NAME);
            entry.setTimeLocal(LocalDateTime.of(2000, 1, 1, 0, 0));
            out.putNextEntry(entry);
            manifest.write(out);
        }
    }

    private static void link(Path dist, String step, Path home) throws IOException, InterruptedException {
        ProcessBuilder link = new ProcessBuilder(dist.resolve("link").toString(), step, home.toString()).inheritIO();
        link.environment().put("JAVA_HOME", System.getProperty("java.home"));
        if (link.start().waitFor() != 0) {
            System.exit(1);
        }
    }

    private static void delete(Path path) throws IOException {
        if (Files.exists(path)) {
            try (Stream<Path> files = Files.walk(path)) {
                for (Path file : files.sorted(Comparator.reverseOrder()).toList()) {
                    Files.delete(file);
                }
            }
        }
    }
}
