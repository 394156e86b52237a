import java.util.concurrent.CompletableFuture;

/** Calls exchange.c from a thread of the runtime, while the collector works. */
public class Exchange {
    static native int exchange(boolean isClient, int own);

    public static void main(String[] words) {
        System.load(words[0]);
        boolean isClient = words.length > 1;
        var theirs = CompletableFuture.supplyAsync(() -> exchange(isClient, isClient ? 2 : 1));
        System.gc();
        if (theirs.join() != (isClient ? 1 : 2)) throw new AssertionError("another word came");
    }
}
