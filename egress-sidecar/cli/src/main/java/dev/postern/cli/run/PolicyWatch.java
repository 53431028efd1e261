package dev.postern.cli.run;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.file.LinkOption.NOFOLLOW_LINKS;
import static java.nio.file.StandardOpenOption.READ;

import dev.postern.cli.options.UsageException;
import dev.postern.policy.parse.Limits;
import java.io.IOException;
import java.nio.channels.Channels;
import java.nio.channels.SeekableByteChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.SecureDirectoryStream;
import java.nio.file.attribute.BasicFileAttributeView;
import java.nio.file.attribute.BasicFileAttributes;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.function.Consumer;

/**
 * Follows the policy's file for {@code --watch}. The command runs as the same user, so a write shows no author. Only
 * what the command cannot write is therefore followed: the file's folder, which is read-only in the sandbox, or, where
 * the command works in that folder, the one file that was there at the start. Both are held open, so no rename leads elsewhere.
 */
final class PolicyWatch implements AutoCloseable {
    /** A change is read once it has stood for this long. */
    private static final Duration POLL = Duration.ofMillis(150);

    /** An editor's save leaves no file for far fewer polls than this. */
    private static final int POLLS_UNTIL_GONE = 10;

    private final String shownName;
    private final Path file;
    private final boolean wholeFolder;
    private final SecureDirectoryStream<Path> folder;
    private final SeekableByteChannel original;
    private final Object originalKey;
    private volatile boolean closed;

    @SuppressWarnings("StreamResourceLeak") // The folder is closed with this object.
    PolicyWatch(Path given) throws IOException {
        if (!Files.isRegularFile(given)
                || !Files.getAttribute(given, "unix:nlink").equals(1)) {
            throw new UsageException(
                    "--watch needs a regular file with no second hard link, through which the command could change it.");
        }
        shownName = given.toString();
        file = given.toRealPath();
        Path parent = Objects.requireNonNull(file.getParent());
        wholeFolder = !CredentialHider.holdsTheCommandsFiles(parent);
        folder = (SecureDirectoryStream<Path>) Files.newDirectoryStream(parent);
        original = open();
        originalKey = attributes().fileKey();
    }

    /** What must be read-only in the sandbox. */
    Path guarded() {
        return wholeFolder ? Objects.requireNonNull(file.getParent()) : file;
    }

    void start(Consumer<SidecarPlan.FileContent> apply, Consumer<String> tell) {
        Thread.ofPlatform().daemon().start(() -> {
            List<Object> seen = List.of();
            List<Object> applied = List.of();
            int misses = 0;
            while (!closed) {
                try {
                    Thread.sleep(POLL);
                    BasicFileAttributes now = attributes();
                    if (!wholeFolder && !now.fileKey().equals(originalKey)) {
                        tell.accept(shownName
                                + " was replaced, and the command could have done that, so it is no longer followed."
                                + " Keep it in a folder of its own, or use postern allow.");
                        return;
                    }
                    List<Object> stamp = List.of(now.fileKey(), now.lastModifiedTime(), now.size());
                    if (stamp.equals(seen) && !stamp.equals(applied) && now.isRegularFile()) {
                        applied = stamp;
                        apply.accept(new SidecarPlan.FileContent(shownName, read()));
                    }
                    seen = stamp;
                    misses = 0;
                } catch (InterruptedException _) {
                    return;
                } catch (UsageException refused) {
                    tell.accept("keeping the last good policy: " + refused.getMessage());
                } catch (IOException | IllegalStateException beingReplacedOrClosed) {
                    seen = List.of();
                    if (++misses == POLLS_UNTIL_GONE) {
                        tell.accept(shownName + " is gone, so the last good policy stays."
                                + " If its folder was removed, as git may do, a new one is not followed.");
                    }
                }
            }
        });
    }

    private String read() throws IOException {
        if (!wholeFolder) {
            return text(original.position(0));
        }
        try (SeekableByteChannel current = open()) {
            return text(current);
        }
    }

    private static String text(SeekableByteChannel channel) throws IOException {
        return new String(Channels.newInputStream(channel).readNBytes(Limits.BYTES + 1), ISO_8859_1);
    }

    private SeekableByteChannel open() throws IOException {
        return folder.newByteChannel(file.getFileName(), Set.of(READ, NOFOLLOW_LINKS));
    }

    private BasicFileAttributes attributes() throws IOException {
        return folder.getFileAttributeView(file.getFileName(), BasicFileAttributeView.class, NOFOLLOW_LINKS)
                .readAttributes();
    }

    @Override
    public void close() throws IOException {
        closed = true;
        try (folder;
                original) {
            // Nothing more is read.
        }
    }
}
