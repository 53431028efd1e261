import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.lang.classfile.ClassFile;
import java.lang.classfile.ClassFileVersion;
import java.lang.classfile.ClassHierarchyResolver;
import java.lang.classfile.ClassModel;
import java.lang.classfile.ClassTransform;
import java.lang.classfile.CodeTransform;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.FileSystem;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.util.List;
import java.util.jar.JarFile;
import java.util.jar.Manifest;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import java.util.zip.ZipEntry;

/** Removes from a copy of a library what would keep its classes, and ours that use them, out of the AOT cache. */
final class Cacheable {
    private static final Pattern SIGNATURE = Pattern.compile("META-INF/[^/]+\\.(SF|DSA|RSA|EC)");

    static void make(Path jar) throws IOException {
        removeSignature(jar);
        if (jar.getFileName().toString().startsWith("picocli-")) {
            addStackMaps(jar);
        }
        if (jar.getFileName().toString().startsWith("bcprov-")) {
            // Nothing uses its providers, and the JDK and Netty would load their 700 classes while looking for others.
            try (FileSystem zip = FileSystems.newFileSystem(jar)) {
                Files.delete(zip.getPath("META-INF/services/java.security.Provider"));
                Files.delete(zip.getPath("org/bouncycastle/jce/provider/BouncyCastleProvider.class"));
            }
        }
    }

    /** The AOT cache skips signed jars, and the JVM would verify them again at each start. */
    private static void removeSignature(Path jar) throws IOException {
        List<String> signatures;
        Manifest manifest;
        try (JarFile file = new JarFile(jar.toFile(), false)) {
            signatures = file.stream()
                    .map(ZipEntry::getName)
                    .filter(SIGNATURE.asMatchPredicate())
                    .toList();
            manifest = file.getManifest();
        }
        if (signatures.isEmpty()) {
            return;
        }
        manifest.getEntries().clear();
        try (FileSystem zip = FileSystems.newFileSystem(jar)) {
            for (String signature : signatures) {
                Files.delete(zip.getPath(signature));
            }
            ByteArrayOutputStream content = new ByteArrayOutputStream();
            manifest.write(content);
            rewrite(zip.getPath(JarFile.MANIFEST_NAME), content.toByteArray());
        }
    }

    /** The cache skips Java 5 classes. With stack maps, and the same instructions, they are Java 6 classes. */
    private static void addStackMaps(Path jar) throws IOException {
        ClassTransform upgrade = ClassTransform.transformingMethodBodies(CodeTransform.ACCEPT_ALL)
                .andThen((builder, element) -> builder.with(
                        element instanceof ClassFileVersion
                                ? ClassFileVersion.of(ClassFile.JAVA_6_VERSION, 0)
                                : element));
        try (URLClassLoader library = new URLClassLoader(new URL[] {jar.toUri().toURL()});
                FileSystem zip = FileSystems.newFileSystem(jar);
                Stream<Path> entries = Files.walk(zip.getPath("/"))) {
            ClassFile classFile = ClassFile.of(
                    ClassFile.StackMapsOption.GENERATE_STACK_MAPS,
                    ClassFile.ClassHierarchyResolverOption.of(
                            ClassHierarchyResolver.ofResourceParsing(library).cached()));
            for (Path entry :
                    entries.filter(path -> path.toString().endsWith(".class")).toList()) {
                ClassModel model = classFile.parse(entry);
                if (model.majorVersion() < ClassFile.JAVA_6_VERSION) {
                    rewrite(entry, classFile.transformClass(model, upgrade));
                }
            }
        }
    }

    /** Keeps the entry's time, so that the same sources give the same jar. */
    private static void rewrite(Path entry, byte[] content) throws IOException {
        FileTime time = Files.getLastModifiedTime(entry);
        Files.write(entry, content);
        Files.setLastModifiedTime(entry, time);
    }
}
