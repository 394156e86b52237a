import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;

/** Waits for a word of a direct buffer, first in the interpreter and then in compiled code. */
public class Waits {
    static volatile boolean flag;

    public static void main(String[] arguments) throws Exception {
        ByteBuffer buffer = ByteBuffer.allocateDirect(8);
        Thread setter = new Thread(() -> {
            try {
                Thread.sleep(2);
                flag = true;
                Thread.sleep(200);
                buffer.putLong(0, 1);
            } catch (InterruptedException unexpected) {
                throw new IllegalStateException(unexpected);
            }
        });
        setter.start();
        while (!flag) {}
        while (buffer.getLong(0) == 0) {
            VarHandle.fullFence();
        }
        setter.join();
        System.out.println("done at " + System.nanoTime());
    }
}
