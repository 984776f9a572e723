/** Faults that the JVM recovers from, or with an argument one that it does not. */
public class Faults {
    static int length(int[] numbers) {
        return numbers.length;
    }

    static int descend(int depth) {
        return descend(depth + 1) + 1;
    }

    public static void main(String[] arguments) throws Exception {
        if (arguments.length > 0) {
            Class<?> unsafe = Class.forName("sun.misc.Unsafe");
            var field = unsafe.getDeclaredField("theUnsafe");
            field.setAccessible(true);
            unsafe.getMethod("putInt", long.class, int.class).invoke(field.get(null), 0x1000L, 1);
        }
        int caught = 0;
        int[] numbers = new int[1];
        for (int round = 1; round <= 200_000; round++) {
            try {
                length(round % 20_000 == 0 ? null : numbers);
                if (round % 100_000 == 50_001) {
                    descend(0);
                }
            } catch (NullPointerException | StackOverflowError error) {
                caught++;
            }
        }
        System.out.println("caught " + caught);
    }
}
