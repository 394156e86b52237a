/** Twenty WRITEs from a JVM, through writes-jni.c. Usage: Writes LIBRARY [SERVER]. */
public class Writes {
    static native void connect(String server);

    static native void write(int value);

    static native void finish();

    public static void main(String[] arguments) {
        System.load(arguments[0]);
        connect(arguments.length > 1 ? arguments[1] : null);
        for (int value = 0; value < 20; value++) {
            write(value);
        }
        finish();
    }
}
