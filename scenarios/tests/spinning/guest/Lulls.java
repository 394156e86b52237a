// Waits under a JVM, whose own threads and timers run on.
//
// Usage: Lulls LAP never | Lulls LAP count LAPS | Lulls LAP clock|thread SECONDS
public class Lulls {
    static volatile boolean isReleased;

    static synchronized void lap(String name) throws InterruptedException {
        switch (name) {
            case "wait" -> Lulls.class.wait();
            case "sleep" -> Thread.sleep(1);
            case "long_sleep" -> Thread.sleep(1000);
            case "yield" -> Thread.yield();
            default -> throw new IllegalArgumentException(name);
        }
    }

    static void releaseAfter(long seconds) {
        try {
            Thread.sleep(seconds * 1000);
        } catch (InterruptedException error) {
            throw new AssertionError(error);
        }
        isReleased = true;
        synchronized (Lulls.class) {
            Lulls.class.notifyAll();
        }
    }

    public static void main(String[] args) throws InterruptedException {
        long amount = args.length > 2 ? Long.parseLong(args[2]) : 0, began = System.nanoTime();
        if (args[1].equals("count")) {
            for (long i = 0; i < amount; i++) lap(args[0]);
            return;
        } else if (args[1].equals("clock")) {
            while (System.nanoTime() - began < amount * 1e9) lap(args[0]);
        } else {
            if (args[1].equals("thread")) new Thread(() -> releaseAfter(amount)).start();
            while (!isReleased) lap(args[0]);
        }
        if (System.nanoTime() - began > amount * 1.25e9) throw new AssertionError("time ran far past the end");
    }
}
