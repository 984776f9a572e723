import java.lang.management.ManagementFactory;
import javax.management.ObjectName;

/** Spends its time in one method. With "crash", it writes its perf map and ends in a fault there. */
public class Work {
    static sun.misc.Unsafe unsafe;

    static double hotLoop(int rounds, long address) {
        double sum = 0;
        for (int i = 0; i < rounds; i++)
            sum += Math.sqrt(i);
        unsafe.putLong(address, (long) sum);
        return sum;
    }

    public static void main(String[] arguments) throws Exception {
        var field = sun.misc.Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        unsafe = (sun.misc.Unsafe) field.get(null);
        long address = unsafe.allocateMemory(8);
        for (int turn = 0; turn < 20000; turn++)
            hotLoop(10000, address);
        if (arguments.length > 0) {
            ManagementFactory.getPlatformMBeanServer().invoke(
                new ObjectName("com.sun.management:type=DiagnosticCommand"), "compilerPerfmap", null, null);
            hotLoop(10000, 0x1000);
        }
    }
}
