/** Has faults that the JVM recovers from, and then one in native code. */
public class Crash {
    public static void main(String[] arguments) throws Exception {
        Faults.main(new String[0]);
        new java.io.FileInputStream("tripwire").close();
    }
}
